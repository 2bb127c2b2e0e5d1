#include "support/half_arrays.h"

#include <cstring>

#include "support/small_floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "support/half_arrays.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.
#include <hwy/highway.h>

#include "support/native_half-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::HWY_NAMESPACE {

#if ANEROID_NATIVE_HALF
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using FloatBytes = hn::Repartition<uint8_t, Floats>;
using HalfBytes = hn::Repartition<uint8_t, Halves>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
/// How far ahead a source is fetched, in bytes. The processor's own fetching stops at every page.
constexpr int64_t kAhead = 4096;
#endif

void widen(const uint8_t* source, float* destination, int64_t count) {
  int64_t i = 0;
#if ANEROID_NATIVE_HALF
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    __builtin_prefetch(source + 2 * i + kAhead, 0, 2);
    const auto halves = hn::BitCast(Halves(), hn::LoadU(HalfBytes(), source + 2 * i));
    hn::StoreU(hn::PromoteTo(Floats(), halves), Floats(), destination + i);
  }
#endif
  for (; i < count; ++i) {
    uint16_t half = 0;
    std::memcpy(&half, source + 2 * i, sizeof(half));
    destination[i] = half_to_float(half);
  }
}

void narrow(const uint8_t* source, uint8_t* destination, int64_t count) {
  int64_t i = 0;
#if ANEROID_NATIVE_HALF
  for (; i + kLanes <= count; i += kLanes) {
    __builtin_prefetch(source + 4 * i + kAhead, 0, 2);
    const auto floats = hn::BitCast(Floats(), hn::LoadU(FloatBytes(), source + 4 * i));
    hn::StoreU(hn::BitCast(HalfBytes(), hn::DemoteTo(Halves(), floats)), HalfBytes(),
               destination + 2 * i);
  }
#endif
  for (; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, source + 4 * i, sizeof(value));
    const uint16_t half = float_to_half(value);
    std::memcpy(destination + 2 * i, &half, sizeof(half));
  }
}

void round_trip(float* values, int64_t count) {
  int64_t i = 0;
#if ANEROID_NATIVE_HALF
  for (; i + kLanes <= count; i += kLanes) {
    const auto halves = hn::DemoteTo(Halves(), hn::LoadU(Floats(), values + i));
    hn::StoreU(hn::PromoteTo(Floats(), halves), Floats(), values + i);
  }
#endif
  for (; i < count; ++i) {
    values[i] = round_to_half(values[i]);
  }
}

}  // namespace aneroid::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid {

HWY_EXPORT(widen);
HWY_EXPORT(narrow);
HWY_EXPORT(round_trip);

void widen_halves(const void* source, float* destination, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen)(static_cast<const uint8_t*>(source), destination, count);
}

void narrow_to_halves(const void* source, void* destination, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow)(static_cast<const uint8_t*>(source),
                               static_cast<uint8_t*>(destination), count);
}

void round_to_halves(float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(round_trip)(values, count);
}

}  // namespace aneroid
#endif
