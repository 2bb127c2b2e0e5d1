#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "support/progress.h"

namespace aneroid::cli {

/// Shows what a task is doing, and for how long, on standard error if that is a terminal. It
/// appears after the first second, and is erased at the end.
class StatusLine {
 public:
  StatusLine();
  ~StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  Progress progress();

 private:
  void show_until_done();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string activity_ = "working";
  bool is_done_ = false;
  std::thread thread_;
};

}  // namespace aneroid::cli
