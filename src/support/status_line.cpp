#include "support/status_line.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "support/text.h"

namespace aneroid {

StatusLine::StatusLine() {
  if (::isatty(STDERR_FILENO) != 0) {
    thread_ = std::thread([this] { show_until_done(); });
  }
}

StatusLine::~StatusLine() {
  {
    const std::lock_guard lock(mutex_);
    is_done_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) {
    thread_.join();
  }
}

Progress StatusLine::progress() {
  return {[this](std::string_view activity) {
    const std::lock_guard lock(mutex_);
    activity_ = printable(activity);
  }};
}

void StatusLine::show_until_done() {
  constexpr int kWidth = 78;
  std::unique_lock lock(mutex_);
  int seconds = 0;
  while (!changed_.wait_for(lock, std::chrono::seconds(1), [&] { return is_done_; })) {
    std::fputs(
        fmt::format("\r{:{}.{}}", fmt::format("{} s: {}", ++seconds, activity_), kWidth, kWidth)
            .c_str(),
        stderr);
  }
  if (seconds > 0) {
    std::fputs(fmt::format("\r{:{}}\r", "", kWidth).c_str(), stderr);
  }
}

}  // namespace aneroid
