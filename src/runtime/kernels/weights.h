#pragma once

#include <cstdint>

namespace aneroid::kernels {

/// How elements are stored. Those under 8 bits are one stream, low bits first, with no padding.
enum class Storage : uint8_t {
  kFloat32,
  kFloat16,
  kInt8,
  kUint8,
  kUint6,
  kInt4,
  kUint4,
  kUint3,
  kUint2,
  kUint1,
};

constexpr int64_t bits_of(Storage storage) {
  constexpr int64_t kBits[] = {32, 16, 8, 8, 6, 4, 4, 3, 2, 1};
  return kBits[static_cast<int>(storage)];
}

/// A matrix [n, k] that is read in place, at any byte alignment. An integer q stands for
/// scale * (q - offset) or, if there are palettes, for scale * (palette[q] - offset).
struct Weights {
  const void* data = nullptr;
  Storage storage = Storage::kFloat32;
  int64_t n = 0;                              ///< Rows: the outputs.
  int64_t k = 0;                              ///< Columns: the inputs.
  const void* scales = nullptr;               ///< [n / block_n, k / block_k]; null means one.
  const void* offsets = nullptr;              ///< On the grid of `scales`; null means zero.
  int64_t block_n = 1;                        ///< Rows that share a scale. Divides n.
  int64_t block_k = 1;                        ///< Columns that share a scale. Divides k.
  Storage scale_storage = Storage::kFloat32;  ///< kFloat32 or kFloat16; also of the offsets.
  const float* palettes = nullptr;            ///< [n / palette_n, 2^bits]
  int64_t palette_n = 1;                      ///< Rows that share a palette. Divides n.
  const uint8_t* half_palettes = nullptr;     ///< The same in fp16, if all are finite in that.
};

/// Writes `count` values of a row as floats, from column `start`.
void decode(const Weights& weights, int64_t row, int64_t start, int64_t count, float* out);

}  // namespace aneroid::kernels
