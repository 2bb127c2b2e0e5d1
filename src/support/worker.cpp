#include "support/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <utility>

#include "support/error.h"
#include "support/interruption.h"
#include "support/process.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere.

namespace aneroid {
namespace {

/// The last line that says what went wrong, or else the last of all. A backtrace follows a crash.
std::string last_words(const Path& log) {
  std::ifstream file(log);
  std::string last;
  std::string cause;
  for (std::string line; std::getline(file, line);) {
    last = line.empty() ? last : line;
    cause = line.find("rror") == std::string::npos ? cause : line;
  }
  constexpr size_t kLongest = 300;
  return (cause.empty() ? last : cause).substr(0, kLongest);
}

}  // namespace

Worker::Worker(std::vector<std::string> command, Path log) : log_(std::move(log)) {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "no socket can be made");
  std::ranges::for_each(ends, [](int end) { ::fcntl(end, F_SETFD, FD_CLOEXEC); });
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // It stays in this process group, so Ctrl-C reaches it too.
  const int error = posix_spawnp(&child_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) {
    ::close(ends[0]);
    fail("{} cannot be run: {}", command[0], std::generic_category().message(error));
  }
  socket_ = ends[0];
}

Worker::~Worker() {
  stop();
}

int Worker::stop() {
  int status = 0;
  if (socket_ >= 0) {
    ::close(std::exchange(socket_, -1));
    ::kill(child_, SIGKILL);
    ::waitpid(child_, &status, 0);
  }
  return status;
}

void Worker::report_death() {
  // Python closes its socket a moment before it exits.
  siginfo_t ignored{};
  ::waitid(P_PID, child_, &ignored, WEXITED | WNOWAIT);
  const int status = stop();
  Interruptible::poll_now();
  const Ending ending = WIFSIGNALED(status) ? Ending{Ending::Kind::Signalled, WTERMSIG(status)}
                                            : Ending{Ending::Kind::Exited, WEXITSTATUS(status)};
  const std::string words = last_words(log_);
  fail("its process {}{}{}", to_string(ending), words.empty() ? "" : ": ", words);
}

std::optional<std::string> Worker::ask(const std::string& line, double seconds) {
  using Clock = std::chrono::steady_clock;
  require(socket_ >= 0, "its process has ended");
  const std::string request = line + "\n";
  if (::send(socket_, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
    report_death();
  }
  const Clock::time_point began = Clock::now();
  std::string answer;
  while (!answer.ends_with('\n')) {
    Interruptible::poll();
    if (std::chrono::duration<double>(Clock::now() - began).count() > seconds) {
      stop();
      return std::nullopt;
    }
    constexpr int kWaitMs = 20;
    if (pollfd waiting{socket_, POLLIN, 0}; ::poll(&waiting, 1, kWaitMs) > 0) {
      std::array<char, 4096> part{};
      const ssize_t count = ::read(socket_, part.data(), part.size());
      if (count <= 0) {
        report_death();
      }
      answer.append(part.data(), count);
    }
  }
  return answer;
}

}  // namespace aneroid
