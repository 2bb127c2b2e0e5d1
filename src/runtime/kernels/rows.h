#pragma once

#include <cstdint>

// Work on one row of `count` floats, of which there is at least one. `out` may be the row itself.

namespace aneroid::kernels {

double sum_of_row(const float* row, int64_t count);

/// The largest value, or NaN if there is one.
float largest_of_row(const float* row, int64_t count);

/// Brings the row to mean 0 and variance 1, with `epsilon` added to its variance.
void standardize_row(const float* row, int64_t count, double epsilon, float* out);

void softmax_row(const float* row, int64_t count, float* out);

/// Makes a row the softmax of `scale * row + mask` but for a divisor, which it returns. `mask` may
/// be null.
double exponentiate_row(float* row, int64_t count, float scale, const float* mask);

}  // namespace aneroid::kernels
