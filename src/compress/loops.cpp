#include "compress/loops.h"

#include <algorithm>

namespace aneroid::compress {

void transpose(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  constexpr int64_t kTile = 16;
  for (int64_t top = 0; top < rows; top += kTile) {
    const int64_t bottom = std::min(top + kTile, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < bottom; ++row) {
        to.start[column * to.stride + row] = from.start[row * from.stride + column];
      }
    }
  }
}

void accumulate(std::span<const float> values, float* sums, float sign) {
  for (size_t i = 0; i < values.size(); ++i) {
    sums[i] += sign * values[i];
  }
}

void multiply(std::span<const float> values, const float* factors, float* out) {
  for (size_t i = 0; i < values.size(); ++i) {
    out[i] = values[i] * factors[i];
  }
}

}  // namespace aneroid::compress
