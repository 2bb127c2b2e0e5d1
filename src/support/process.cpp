#include "support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "support/error.h"
#include "support/interruption.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace aneroid {
namespace {

/// Starts the command as the leader of a new process group, so that all of it can be killed.
pid_t start(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, &attributes, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  require(error == 0, "{}: cannot be run: {}", command[0], std::generic_category().message(error));
  return child;
}

void kill_group(pid_t leader) {
  ::kill(-leader, SIGKILL);
  ::waitpid(leader, nullptr, 0);
}

}  // namespace

std::string to_string(const Ending& ending) {
  if (ending.kind == Ending::Kind::Exited || ending.kind == Ending::Kind::Signalled) {
    return fmt::format("{} {}",
                       ending.kind == Ending::Kind::Exited ? "exits" : "is killed by signal",
                       ending.code);
  }
  return ending.kind == Ending::Kind::TimedOut ? "times out" : "was interrupted";
}

Ending run_process(const std::vector<std::string>& command, double seconds,
                   const std::function<bool()>& should_stop) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  const pid_t child = start(command);
  int status = 0;
  for (pid_t ended = 0; ended != child; ended = ::waitpid(child, &status, WNOHANG)) {
    require(ended == 0 || errno == EINTR, "{}: cannot be waited for", command[0]);
    const bool is_stopped = should_stop && should_stop();
    try {
      Interruptible::poll();
    } catch (const Interrupted&) {
      kill_group(child);
      throw;
    }
    if (is_stopped || std::chrono::duration<double>(Clock::now() - began).count() > seconds) {
      kill_group(child);
      return {is_stopped ? Ending::Kind::Stopped : Ending::Kind::TimedOut};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return WIFSIGNALED(status) ? Ending{Ending::Kind::Signalled, WTERMSIG(status)}
                             : Ending{Ending::Kind::Exited, WEXITSTATUS(status)};
}

}  // namespace aneroid
