#include "support/thread_pool.h"

#include <pthread.h>
#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "support/error.h"

namespace aneroid {
namespace {

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// How many forks lie between this process and the one that first asked.
int fork_depth() {
  static std::atomic<int> depth = [] {
    ::pthread_atfork(nullptr, nullptr, [] { ++depth; });
    return 0;
  }();
  return depth;
}

/// A place to wait for a condition on atomics: by spinning at first, and then asleep.
class Signal {
 public:
  template <typename Condition>
  void wait_until(Condition holds) {
    // Long enough to bridge the serial work between two ops of a model.
    constexpr auto kSpinTime = std::chrono::microseconds(200);
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!holds()) {
      if (std::chrono::steady_clock::now() > deadline) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, holds);
        return;
      }
      std::this_thread::yield();  // The thread that we wait for may need this core.
    }
  }

  /// Call after changing the atomics.
  void notify() {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// One call of `parallel_for`, which lives on its caller's stack. Each thread starts on its own
/// share of the indices, so that it tends to read what it wrote in the loop before.
struct Loop {
  static constexpr int kMaxShares = 16;

  struct alignas(64) Share {
    std::atomic<int64_t> taken = 0;
  };

  int64_t count;
  void* body;
  void (*call)(void*, int64_t);
  int shares;
  std::array<Share, kMaxShares> progress;
  std::atomic<bool> failed = false;
  std::exception_ptr error;

  void take_part(int thread) noexcept {
    try {
      for (int turn = 0; turn < shares; ++turn) {
        const int share = (thread + turn) % shares;
        const int64_t first = count * share / shares;
        const int64_t end = count * (share + 1) / shares;
        std::atomic<int64_t>& taken = progress[share].taken;
        for (int64_t index = first + taken++; index < end && !failed; index = first + taken++) {
          call(body, index);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) {
        error = std::current_exception();
      }
    }
  }
};

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int count) : count_(count) { threads_.reserve(count); }

  ~Workers() {
    stopping_ = true;
    ++generation_;
    posted_.notify();
    for (std::thread& thread : threads_) {
      thread.join();
    }
  }

  /// Whether the threads stayed behind in a parent process. Then this can be neither used nor
  /// destroyed, as both would wait for them.
  bool is_orphaned() const { return fork_depth_ != fork_depth(); }

  /// Runs `loop` to its end, with the workers unless they are in another loop.
  void share(Loop& loop) noexcept {
    if (busy_.exchange(true)) {
      loop.take_part(0);
      return;
    }
    start();
    current_ = &loop;
    ++generation_;
    posted_.notify();
    loop.take_part(0);
    // A worker counts itself in before it reads `current_`, so it is either waited for here or
    // finds no loop. One that is slow to wake thus delays nobody.
    current_ = nullptr;
    left_.wait_until([&] { return inside_ == 0; });
    busy_ = false;
  }

 private:
  void start() {
    try {
      while (threads_.size() < count_) {
        threads_.emplace_back(
            [this, thread = threads_.size() + 1] { work(static_cast<int>(thread)); });
      }
    } catch (const std::system_error&) {
      count_ = threads_.size();  // The system allows no more; loops still finish with fewer.
    }
  }

  void work(int thread) {
    for (uint64_t seen = 0;;) {
      posted_.wait_until([&] { return generation_ != seen; });
      seen = generation_;
      if (stopping_) {
        return;
      }
      ++inside_;
      if (Loop* loop = current_) {
        loop->take_part(thread);
      }
      if (--inside_ == 0) {
        left_.notify();
      }
    }
  }

  size_t count_;
  int fork_depth_ = fork_depth();
  std::vector<std::thread> threads_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<Loop*> current_ = nullptr;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<int> inside_ = 0;
  Signal posted_;
  Signal left_;
};

ThreadPool::ThreadPool(int threads) : size_(threads == 0 ? usable_cores() : threads) {
  constexpr int kMaxThreads = 4096;
  require(threads >= 0 && threads <= kMaxThreads, "the thread count is {}; it must be 0 to {}",
          threads, kMaxThreads);
  workers_ = new Workers(size_ - 1);
}

ThreadPool::~ThreadPool() {
  if (const Workers* workers = workers_; !workers->is_orphaned()) {
    delete workers;
  }
}

ThreadPool::Workers& ThreadPool::live_workers() {
  if (Workers* known = workers_; known->is_orphaned()) {
    auto* fresh = new Workers(size_ - 1);
    if (!workers_.compare_exchange_strong(known, fresh)) {
      delete fresh;
    }
  }
  return *workers_;
}

void ThreadPool::run(int64_t count, void* body, Call call) {
  if (count <= 1 || size_ == 1) {
    for (int64_t index = 0; index < count; ++index) {
      call(body, index);
    }
    return;
  }
  Loop loop{count, body, call, std::min(size_, Loop::kMaxShares)};
  live_workers().share(loop);
  if (loop.error) {
    std::rethrow_exception(loop.error);
  }
}

}  // namespace aneroid
