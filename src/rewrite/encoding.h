#pragma once

#include <cstdint>

// The inner loops of quantisation, for the processor's widest vectors.
namespace aneroid::encoding {

/// Consecutive values of a weight whose elements share scales in groups of `group`.
struct Run {
  const float* values;
  int64_t count;
  /// Of the first value, in the weight.
  int64_t position;
  int64_t group;
};

/// Raises each group's entry of `peaks` to the bits of the largest magnitude that the run has in
/// it. As integers those compare alike, with NaN above all.
void raise_peaks(const Run& run, int32_t* peaks);

/// Writes the nearest integer to each value over its group's fp16 scale.
void encode(const Run& run, const uint16_t* scales, int8_t* codes);

/// Joins `2 * count` codes of 4 bits into `count` bytes.
void pack_pairs(const uint8_t* codes, int64_t count, uint8_t* pairs);

}  // namespace aneroid::encoding
