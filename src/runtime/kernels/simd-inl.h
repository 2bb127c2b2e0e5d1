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

#include "runtime/kernels/product.h"
#include "support/small_floats.h"

/// Unrolls a short loop early enough for the arrays that it indexes to live in registers.
#define ANEROID_UNROLL _Pragma("GCC unroll 8")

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

constexpr int64_t kCacheLine = 64;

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

/// Loads a vector, from element `index` of an array of fp32 or fp16.
template <Storage Stored>
HWY_INLINE Vector load_stored(const uint8_t* bytes, int64_t index) {
  return Stored == Storage::kFloat16 ? load_halves(bytes + 2 * index)
                                     : load_floats(bytes + 4 * index);
}

/// Reads element `index` of an array of fp32 or fp16.
template <Storage Stored>
HWY_INLINE float read_stored(const uint8_t* bytes, int64_t index) {
  return Stored == Storage::kFloat16 ? aneroid::half_to_float(read<uint16_t>(bytes + 2 * index))
                                     : read<float>(bytes + 4 * index);
}

/// Copies an array of fp32 or fp16 into floats.
template <Storage Stored>
HWY_INLINE void widen(const uint8_t* bytes, int64_t count, float* out) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(load_stored<Stored>(bytes, i), out + i);
  }
  for (; i < count; ++i) {
    out[i] = read_stored<Stored>(bytes, i);
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
