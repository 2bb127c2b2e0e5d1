// The vector types, loads and stores that all kernels share. Highway includes this file once for
// each target, hence the guard that toggles.
#if defined(ANEROID_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANEROID_SIMD_INL_H
#undef ANEROID_SIMD_INL_H
#else
#define ANEROID_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "support/small_floats.h"

// Where the processor cannot convert fp16, Highway 1.0.3 emulates it wrongly: it truncates, and it
// loses infinities. Those targets use support/small_floats.h.
#undef ANEROID_NATIVE_HALF
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
#define ANEROID_NATIVE_HALF 1
#else
#define ANEROID_NATIVE_HALF 0
#endif

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;

/// The floats in a vector. The build leaves out targets whose vectors have no fixed size.
constexpr int64_t kLanes = hn::MaxLanes(Floats());

/// Reads a value at any byte alignment.
template <typename T>
HWY_INLINE T read(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

HWY_INLINE Vector splat(float value) {
  return hn::Set(Floats(), value);
}

HWY_INLINE Vector load(const float* values) {
  return hn::LoadU(Floats(), values);
}

HWY_INLINE void store(Vector vector, float* values) {
  hn::StoreU(vector, Floats(), values);
}

HWY_INLINE float sum_of(Vector vector) {
  return hn::GetLane(hn::SumOfLanes(Floats(), vector));
}

/// Loads floats at any byte alignment.
HWY_INLINE Vector load_floats(const uint8_t* bytes) {
#if HWY_TARGET == HWY_SCALAR
  return splat(read<float>(bytes));
#else
  return hn::BitCast(Floats(), hn::LoadU(hn::Repartition<uint8_t, Floats>(), bytes));
#endif
}

#if ANEROID_NATIVE_HALF
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfBytes = hn::Repartition<uint8_t, Halves>;
#endif

/// Loads fp16 values at any byte alignment.
HWY_INLINE Vector load_halves(const uint8_t* bytes) {
#if ANEROID_NATIVE_HALF
  return hn::PromoteTo(Floats(), hn::BitCast(Halves(), hn::LoadU(HalfBytes(), bytes)));
#else
  float values[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    values[i] = aneroid::half_to_float(read<uint16_t>(bytes + 2 * i));
  }
  return load(values);
#endif
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
