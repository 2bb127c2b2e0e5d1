#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace aneroid {

/// A child process that answers each line with one. Both go through the socket that is its standard
/// input, so that nothing that its libraries print can pass for an answer. It is killed with this.
class Worker {
 public:
  /// What it prints goes to `log`. Throws an Error if it cannot be started.
  Worker(std::vector<std::string> command, Path log);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Nothing if `seconds` pass first, which ends the process. If it dies, throws an Error that says
  /// how, with the last thing that it printed.
  std::optional<std::string> ask(const std::string& line, double seconds);

 private:
  /// Ends the process, and returns its status.
  int stop();
  [[noreturn]] void report_death();

  Path log_;
  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace aneroid
