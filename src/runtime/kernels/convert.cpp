#include "runtime/kernels/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/convert.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {

void widen_halves(const uint8_t* source, float* destination, int64_t count) {
  widen<Storage::kFloat16>(source, count, destination);
}

void narrow(const float* source, uint8_t* destination, int64_t count) {
  int64_t i = 0;
#if ANEROID_NATIVE_HALF
  for (; i + kLanes <= count; i += kLanes) {
    const auto halves = hn::DemoteTo(Halves(), load(source + i));
    hn::StoreU(hn::BitCast(HalfBytes(), halves), HalfBytes(), destination + 2 * i);
  }
#endif
  for (; i < count; ++i) {
    const uint16_t half = aneroid::float_to_half(source[i]);
    std::memcpy(destination + 2 * i, &half, sizeof(half));
  }
}

void round_trip(float* values, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(rounded(load(values + i)), values + i);
  }
  for (; i < count; ++i) {
    values[i] = aneroid::round_to_half(values[i]);
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow);
HWY_EXPORT(round_trip);

void half_to_float(const void* source, float* destination, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(static_cast<const uint8_t*>(source), destination, count);
}

void float_to_half(const float* source, void* destination, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow)(source, static_cast<uint8_t*>(destination), count);
}

void round_to_half(float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(round_trip)(values, count);
}

}  // namespace aneroid::kernels
#endif
