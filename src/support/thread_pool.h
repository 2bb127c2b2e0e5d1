#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace aneroid {

/// Spreads loops over threads. The workers start with the first loop that can use them, and again
/// in a forked child.
class ThreadPool {
 public:
  /// `threads` counts the caller; 0 means one for each core that this process may use.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The most threads that share a loop, the caller included.
  int size() const { return size_; }

  /// Calls `body(i)` once for each i in [0, count), in any order, and waits for the calls.
  /// Each index costs an atomic operation, so it should stand for a microsecond or more of work.
  /// The first exception stops the loop early and is rethrown here. While the pool is busy, a
  /// second loop (nested, or from another thread) runs on its caller alone.
  template <typename Body>
  void parallel_for(int64_t count, Body body) {
    run(count, &body, [](void* erased, int64_t index) { (*static_cast<Body*>(erased))(index); });
  }

 private:
  class Workers;
  using Call = void (*)(void* body, int64_t index);

  void run(int64_t count, void* body, Call call);
  Workers& live_workers();

  int size_;
  std::atomic<Workers*> workers_ = nullptr;
};

}  // namespace aneroid
