#pragma once

#include <functional>
#include <string>
#include <vector>

namespace aneroid {

/// How a command ended.
struct Ending {
  enum class Kind : uint8_t { Exited, Signalled, TimedOut, Stopped };

  Kind kind = Kind::Exited;
  /// The exit status or the signal.
  int code = 0;

  bool operator==(const Ending&) const = default;
};

/// Such as "exits 1", "is killed by signal 11" or "times out".
std::string to_string(const Ending& ending);

/// Runs a command with no input and its output discarded. It is killed, with whatever it started,
/// once `seconds` have passed or `should_stop` says so. Throws an Error if it cannot be started.
Ending run_process(const std::vector<std::string>& command, double seconds,
                   const std::function<bool()>& should_stop);

}  // namespace aneroid
