#pragma once

#include <cstdint>
#include <functional>

#include "support/thread_pool.h"

// The Neural Engine's sums of products, by the rules that were measured on an M4 and an M6 in
// 751K/Apple-Neural-Engine-Microarchitecture-Study-M6, notes/numerics.md:
// - The sum is held in units of 2^-16. The bias and each product are rounded to a unit, ties away
//   from zero.
// - A product vanishes if the exponents of its factors add up to less than -16.
// - A running sum that reaches 32768 stays infinite.
// - Infinity and NaN are read as ordinary numbers with the exponent 16.

namespace aneroid::kernels {

/// The nearest value that fp16 can hold, with ties away from zero.
float round_ties_away(double value);

/// The rule as it is written, for `count` pairs of fp16 values in order. It is not yet rounded.
double running_sum(const float* a, const float* b, int64_t count, float bias);

/// A matrix of fp16 values, whose rows `fill` writes as floats. Several threads call it.
struct RowSource {
  int64_t count = 0;
  std::function<void(int64_t row, float* out)> fill;
};

/// C[i, j] is the running sum of row i of `a` with row j of `b`, which both have `k` values.
struct FixedPointProduct {
  int64_t k = 0;
  RowSource a;
  RowSource b;
  float* c = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  /// For each j, or null.
  const float* bias = nullptr;
  /// For each j, or null. If set, they multiply the finished sum, and the bias is added after that.
  const double* factors = nullptr;
};

/// Fills C with values that fp16 can hold.
void multiply_in_fixed_point(ThreadPool& pool, const FixedPointProduct& product);

}  // namespace aneroid::kernels
