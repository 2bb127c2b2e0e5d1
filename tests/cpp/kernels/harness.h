#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "runtime/kernels/targets.h"
#include "support/thread_pool.h"

namespace aneroid::kernels {

/// Runs `test` once for each instruction set that the kernels have and this processor supports.
template <typename Test>
void on_every_target(Test test) {
  const int64_t targets = compiled_targets() & hwy::SupportedTargets();
  ASSERT_NE(targets, 0);
  for (int64_t rest = targets; rest != 0 && !testing::Test::HasFailure(); rest &= rest - 1) {
    const int64_t target = rest & -rest;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Values in [-1, 1) that depend on `seed` alone.
inline std::vector<float> random_floats(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<float> values(count);
  for (float& value : values) {
    value = static_cast<float>(engine() >> 8) * 0x1p-23F - 1.0F;
  }
  return values;
}

/// A copy of an array at an odd address, with no slack after it to hide an overrun from ASan.
class Misaligned {
 public:
  template <typename T>
  explicit Misaligned(const std::vector<T>& values) : bytes_(1 + values.size() * sizeof(T)) {
    if (!values.empty()) {
      std::memcpy(data(), values.data(), values.size() * sizeof(T));
    }
  }

  uint8_t* data() { return bytes_.data() + 1; }

 private:
  std::vector<uint8_t> bytes_;
};

/// A sum in double precision, which knows how far fp32 arithmetic may stray from it.
class ExactSum {
 public:
  void add(double term) {
    sum_ += term;
    magnitude_ += std::abs(term);
  }

  double value() const { return sum_; }

  /// Rounding errors of mixed sign stay within a few epsilons of the terms' total magnitude.
  bool matches(float actual) const { return std::abs(actual - sum_) <= 8 * 0x1p-23 * magnitude_; }

 private:
  double sum_ = 0;
  double magnitude_ = 0;
};

/// What an output holds before a kernel runs.
constexpr float kUntouched = 12345.0F;

/// Checks `compute(pool, out)` on every target, and that threads change no bit of the result.
template <typename Compute>
void expect_sums(const std::vector<ExactSum>& expected, Compute compute) {
  static ThreadPool one(1);
  static ThreadPool three(3);
  on_every_target([&] {
    std::vector<float> actual(expected.size(), kUntouched);
    std::vector<float> threaded = actual;
    compute(one, actual.data());
    compute(three, threaded.data());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(expected[i].matches(actual[i]))
          << "element " << i << " is " << actual[i] << ", not " << expected[i].value();
    }
    ASSERT_EQ(actual, threaded);
  });
}

}  // namespace aneroid::kernels
