#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "support/progress.h"

namespace aneroid {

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

/// Calls `task` with a Progress that shows on the terminal until it returns.
template <typename Task>
auto with_status(Task task) {
  StatusLine status;
  return task(status.progress());
}

}  // namespace aneroid
