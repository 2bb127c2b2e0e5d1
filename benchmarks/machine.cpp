// The most arithmetic and memory traffic that this machine can do, for models.py.
#include <algorithm>
#include <chrono>
#include <vector>

#include "support/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "../benchmarks/machine.cpp"  // From src, which is on the path.
#include <hwy/foreach_target.h>                         // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {

/// Enough independent sums to fill every multiply-add unit.
constexpr int kSums = 12;

/// Returns the number of floating-point operations. `value` keeps them from being optimised away.
double multiply_in_registers(float* value) {
  constexpr int64_t kRounds = 1 << 21;
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) {
    sums[i] = splat(static_cast<float>(i));
  }
  const Vector factor = splat(*value);
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) {
      sum = hn::MulAdd(factor, factor, sum);
    }
  }
  for (const Vector& sum : sums) {
    *value += sum_of(sum);
  }
  return 2.0 * kRounds * kSums * kLanes;
}

/// Reads four runs side by side, which is faster than one.
float read_all(const float* values, int64_t count) {
  Vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (int64_t i = 0; i + kLanes <= count / 4; i += kLanes) {
    ANEROID_UNROLL for (int run = 0; run < 4; ++run) {
      sums[run] = hn::Add(sums[run], load(values + count / 4 * run + i));
    }
  }
  return sum_of(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {
namespace {

HWY_EXPORT(multiply_in_registers);
HWY_EXPORT(read_all);

/// The best rate of several tries at which `threads` calls of `work` do the amounts they return.
template <typename Work>
double best_rate(int threads, Work work) {
  ThreadPool pool(threads);
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    std::vector<double> amounts(threads);
    const auto start = std::chrono::steady_clock::now();
    pool.parallel_for(threads, [&](int64_t thread) { amounts[thread] = work(thread); });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, amounts[0] * threads / time.count());
  }
  return best;
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" double peak_flops(int threads) {
  return best_rate(threads, [](int64_t) {
    float value = 1;
    return HWY_DYNAMIC_DISPATCH(multiply_in_registers)(&value);
  });
}

/// In bytes per second, reading far more than any cache holds.
extern "C" double peak_bandwidth(int threads) {
  const std::vector<float> values(1 << 28, 1.0F);
  const int64_t each = std::ssize(values) / threads;
  return best_rate(threads, [&](int64_t thread) {
    HWY_DYNAMIC_DISPATCH(read_all)(values.data() + thread * each, each);
    return static_cast<double>(each * sizeof(float));
  });
}

#pragma GCC visibility pop

}  // namespace aneroid::kernels
#endif
