#pragma once

#include <cstddef>
#include <cstdint>

namespace aneroid {

// What Core ML and the Neural Engine take. The rule that each names has the evidence.

/// Of any computed tensor (rank-limit).
constexpr int kMaxCoreMlRank = 5;
/// Of one input (flexible-shapes).
constexpr size_t kMostEnumeratedShapes = 128;
/// The fp16 elements in one row of the engine's memory, which a state should fill (narrow-state).
constexpr int64_t kStateRow = 32;
/// Its exponential is 0, yet two of these and a score still add up within fp16 (infinite-mask).
constexpr double kMasked = -30000;
/// A sum of products that reaches this becomes infinite (stream-overflow).
constexpr double kSumLimit = 32768;
/// Values are kept below this, so that inputs which were never tried have room (stream-overflow).
constexpr double kLargestSafe = kSumLimit / 4;
/// Output channels are computed this many at a time, and have to share a palette (slow-palette).
constexpr int64_t kFastPaletteGroup = 8;
/// Above this, `softplus` is reported to give 0 (softplus-overflow).
constexpr double kSoftplusLimit = 10.3945;

}  // namespace aneroid
