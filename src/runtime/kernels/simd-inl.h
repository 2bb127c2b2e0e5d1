// The vector types, loads and stores that all kernels share. Highway includes this file once for
// each target, hence the guard that toggles.
#if defined(ANEROID_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANEROID_SIMD_INL_H
#undef ANEROID_SIMD_INL_H
#else
#define ANEROID_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime/kernels/stages.h"
#include "runtime/kernels/weights.h"
#include "support/native_half-inl.h"
#include "support/small_floats.h"

/// Unrolls a short loop early enough for the arrays that it indexes to live in registers.
#define ANEROID_UNROLL _Pragma("GCC unroll 8")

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

/// Asks for memory that will soon be read. The address need not be valid.
HWY_INLINE void prefetch(const void* memory, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLine) {
    __builtin_prefetch(static_cast<const uint8_t*>(memory) + i);
  }
}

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

/// Loads the first `count` lanes, and touches no memory past them. The other lanes are zero.
HWY_INLINE Vector load_first(const float* values, int64_t count) {
  if (count == kLanes) {
    return load(values);
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), values);
#else
  float lanes[kLanes] = {};
  std::copy_n(values, std::min(count, kLanes), lanes);
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Vector vector, float* values, int64_t count) {
  if (count == kLanes) {
    store(vector, values);
    return;
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(vector, hn::FirstN(Floats(), count), Floats(), values);
#else
  float lanes[kLanes];
  store(vector, lanes);
  std::copy_n(lanes, std::min(count, kLanes), values);
#endif
}

// A NaN in `x` stays. Given one, x86 returns the second operand; other processors differ.

HWY_INLINE Vector at_least(Vector x, Vector low) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

HWY_INLINE Vector at_most(Vector x, Vector high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

/// NaN if either is.
HWY_INLINE Vector larger(Vector x, Vector y) {
  return hn::IfThenElse(hn::Eq(y, y), at_least(x, y), y);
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

HWY_INLINE Vector widened(hn::Vec<HalfBytes> bytes) {
  return hn::PromoteTo(Floats(), hn::BitCast(Halves(), bytes));
}
#endif

/// Loads fp16 values at any byte alignment.
HWY_INLINE Vector load_halves(const uint8_t* bytes) {
#if ANEROID_NATIVE_HALF
  return widened(hn::LoadU(HalfBytes(), bytes));
#else
  float values[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    values[i] = aneroid::half_to_float(read<uint16_t>(bytes + 2 * i));
  }
  return load(values);
#endif
}

/// The nearest values that fp16 can hold.
HWY_INLINE Vector rounded(Vector values) {
#if ANEROID_NATIVE_HALF
  return hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), values));
#else
  float lanes[kLanes];
  store(values, lanes);
  for (float& lane : lanes) {
    lane = aneroid::round_to_half(lane);
  }
  return load(lanes);
#endif
}

HWY_INLINE Vector limited(Vector values, const Limits& limits) {
  values = at_most(at_least(values, splat(limits.low)), splat(limits.high));
  return limits.rounds ? rounded(values) : values;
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

/// The same from element `first`, with the storage chosen at run time.
HWY_INLINE void widen_from(const void* data, Storage storage, int64_t first, int64_t count,
                           float* out) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  if (storage == Storage::kFloat16) {
    widen<Storage::kFloat16>(bytes + 2 * first, count, out);
  } else {
    widen<Storage::kFloat32>(bytes + 4 * first, count, out);
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
