#pragma once

#include <bit>
#include <cstdint>

namespace aneroid {

/// The largest finite fp16 value.
constexpr float kHalfMax = 65504.0F;

/// Widens IEEE fp16 bits. Exact.
inline float half_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = half & 0x7FFFU;
  if (magnitude >= 0x7C00U) {
    return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13));
  }
  const float value = magnitude < 0x0400U ? static_cast<float>(magnitude) * 0x1p-24F
                                          : std::bit_cast<float>((magnitude << 13) + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

/// Narrows to IEEE fp16 bits: nearest, ties to even, infinite past the range.
inline uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude >= 0x477FF000U) {  // 65520 is the first value that rounds to infinity.
    return sign | (magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U);
  }
  if (magnitude < 0x38800000U) {
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U);
  }
  const uint32_t odd = (magnitude >> 13) & 1U;
  return sign | ((magnitude - (112U << 23) + 0xFFFU + odd) >> 13);
}

/// The nearest value that fp16 can hold.
inline float round_to_half(float value) {
  return half_to_float(float_to_half(value));
}

/// Widens bfloat16 bits. Exact.
inline float bfloat_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

/// Narrows to bfloat16 bits: nearest, ties to even.
inline uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) {
    return (bits >> 16) | 0x40U;
  }
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

/// Widens an 8-bit float with 5 exponent bits, which is the top byte of an fp16.
inline float fp8e5m2_to_float(uint8_t bits) {
  return half_to_float(bits << 8);
}

/// Widens an 8-bit float with 4 exponent bits and no infinity.
inline float fp8e4m3_to_float(uint8_t bits) {
  const bool is_nan = (bits & 0x7FU) == 0x7FU;
  return 256.0F * half_to_float(is_nan ? 0x7E00U : ((bits & 0x80U) << 8) | ((bits & 0x7FU) << 7));
}

}  // namespace aneroid
