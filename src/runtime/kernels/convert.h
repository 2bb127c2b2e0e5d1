#pragma once

#include <cstdint>

// Bulk twins of support/small_floats.h. They give the same bits, apart from the payload of a NaN.
namespace aneroid::kernels {

/// Widens `count` fp16 values, at any byte alignment.
void half_to_float(const void* source, float* destination, int64_t count);

/// Narrows `count` floats to fp16, at any byte alignment: nearest, ties to even.
void float_to_half(const float* source, void* destination, int64_t count);

/// Replaces each value with the nearest that fp16 can hold.
void round_to_half(float* values, int64_t count);

}  // namespace aneroid::kernels
