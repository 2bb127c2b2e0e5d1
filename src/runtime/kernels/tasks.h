#pragma once

#include <algorithm>
#include <cstdint>

#include "support/thread_pool.h"

// How kernels share their work among threads.

namespace aneroid::kernels {

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// The elements of a simple loop that repay handing them to another thread.
constexpr int64_t kTaskElements = 8192;

/// A few tasks for each thread let the others make up for one that is held up.
inline int64_t most_tasks(const ThreadPool& pool) {
  return pool.size() == 1 ? 1 : 4 * pool.size();
}

/// Calls `work(begin, end)` for even ranges that cover `count` items of `size` elements each.
template <typename Work>
void for_each_range(ThreadPool& pool, int64_t count, int64_t size, Work work) {
  const int64_t grain = divide_up(kTaskElements, std::max<int64_t>(size, 1));
  const int64_t tasks = std::clamp<int64_t>(count / grain, 1, most_tasks(pool));
  pool.parallel_for(tasks,
                    [&](int64_t task) { work(count * task / tasks, count * (task + 1) / tasks); });
}

}  // namespace aneroid::kernels
