#include "support/signal_cleanup.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <set>
#include <system_error>
#include <thread>

namespace aneroid {
namespace {

using Handler = void (*)(int);

/// Where the handler writes a signal's number for the cleaning thread, or -1.
std::atomic<int> signal_pipe = -1;

void end_by(int number) {
  std::signal(number, SIG_DFL);
  ::kill(::getpid(), number);
}

void pass_on(int number) {
  const auto byte = static_cast<char>(number);
  if (::write(signal_pipe, &byte, 1) != 1) {
    end_by(number);
  }
}

void replace_handlers(Handler from, Handler to) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction present{};
    if (::sigaction(number, nullptr, &present) == 0 && present.sa_handler == from) {
      std::signal(number, to);
    }
  }
}

/// The cleaning thread ends when its pipe is closed.
void stop_catching() {
  replace_handlers(pass_on, SIG_DFL);
  if (const int end = signal_pipe.exchange(-1); end >= 0) {
    ::close(end);
  }
}

struct Cleanup {
  std::recursive_mutex mutex;
  std::set<std::filesystem::path> folders;
};

Cleanup& cleanup() {
  // Never destroyed, since the cleaning thread may outlive `main`.
  static Cleanup* state = [] {
    // A forked child has no such thread, and the folders are its parent's.
    ::pthread_atfork(nullptr, nullptr, [] {
      stop_catching();
      state = new Cleanup;
    });
    return new Cleanup;
  }();
  return *state;
}

void clean_when_told(int pipe) {
  char number = 0;
  while (::read(pipe, &number, 1) < 0 && errno == EINTR) {
  }
  ::close(pipe);
  if (number == 0) {
    return;
  }
  cleanup().mutex.lock();  // For good, so that nothing more is made or moved into place.
  for (const std::filesystem::path& folder : cleanup().folders) {
    // Another thread may be adding a file, which it can only do while the folder is there.
    constexpr int kTries = 10;
    std::error_code error;
    for (int tries = 0; tries < kTries && std::filesystem::exists(folder, error); ++tries) {
      std::filesystem::remove_all(folder, error);
    }
  }
  end_by(number);
}

/// Does nothing if the system has no pipe or thread to spare, since the work can go on without.
void start_catching() {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) {
    return;
  }
  for (const int end : ends) {
    ::fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  signal_pipe = ends[1];
  try {
    std::thread(clean_when_told, ends[0]).detach();
    replace_handlers(SIG_DFL, pass_on);
  } catch (const std::system_error&) {
    ::close(ends[0]);
    stop_catching();
  }
}

}  // namespace

std::unique_lock<std::recursive_mutex> defer_signals() {
  return std::unique_lock(cleanup().mutex);
}

void remove_on_signal(const std::filesystem::path& folder) {
  const auto deferred = defer_signals();
  if (cleanup().folders.empty()) {
    start_catching();
  }
  cleanup().folders.insert(folder);
}

void forget_on_signal(const std::filesystem::path& folder) {
  const std::lock_guard lock(cleanup().mutex);
  cleanup().folders.erase(folder);
  if (cleanup().folders.empty()) {
    stop_catching();
  }
}

}  // namespace aneroid
