#pragma once

#include <cstdint>
#include <span>

// Inner loops, in a file that is optimised further so that they are vectorised.
namespace aneroid::compress {

/// Part of a matrix, whose rows start `stride` apart.
template <typename T>
struct Rows {
  T* start;
  int64_t stride;
};

void transpose(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to);

/// Adds `values` to `sums`, or subtracts them.
void accumulate(std::span<const float> values, float* sums, float sign = 1);

/// `out` may be `values`.
void multiply(std::span<const float> values, const float* factors, float* out);

}  // namespace aneroid::compress
