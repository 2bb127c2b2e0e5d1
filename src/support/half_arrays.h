#pragma once

#include <cstdint>

// Bulk twins of small_floats.h, for arrays at any byte alignment. They give the same bits, apart
// from the payload of a NaN.
namespace aneroid {

/// Widens `count` fp16 values.
void widen_halves(const void* source, float* destination, int64_t count);

/// Narrows `count` floats to fp16: nearest, ties to even.
void narrow_to_halves(const void* source, void* destination, int64_t count);

/// Replaces each value with the nearest that fp16 can hold.
void round_to_halves(float* values, int64_t count);

}  // namespace aneroid
