#include "rewrite/encoding.h"

#include <algorithm>
#include <cstring>

#include "support/small_floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rewrite/encoding.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.
#include <hwy/highway.h>

// These loops are plain enough for the compiler to vectorise.
HWY_BEFORE_NAMESPACE();
namespace aneroid::encoding::HWY_NAMESPACE {

/// Calls `visit` with the group, start and end of each part of the run that lies in one group.
template <typename Visit>
HWY_INLINE void for_each_group(const Run& run, Visit visit) {
  int64_t group = run.position / run.group;
  for (int64_t begin = 0; begin < run.count; ++group) {
    const int64_t end = std::min(run.count, (group + 1) * run.group - run.position);
    visit(group, begin, end);
    begin = end;
  }
}

void peaks_of(const Run& run, int32_t* peaks) {
  for_each_group(run, [=, values = run.values](int64_t group, int64_t begin, int64_t end) HWY_ATTR {
    int32_t peak = peaks[group];
    for (int64_t i = begin; i < end; ++i) {
      peak = std::max(peak, std::bit_cast<int32_t>(values[i]) & INT32_MAX);
    }
    peaks[group] = peak;
  });
}

HWY_INLINE void round_scaled(const float* HWY_RESTRICT values, int64_t count, float factor,
                             int8_t* HWY_RESTRICT codes) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  for (int64_t i = 0; i < count; ++i) {
    codes[i] = static_cast<int8_t>(std::bit_cast<int32_t>(values[i] * factor + kRounder));
  }
}

void codes_of(const Run& run, const uint16_t* scales, int8_t* codes) {
  for_each_group(run, [&](int64_t group, int64_t begin, int64_t end) HWY_ATTR {
    round_scaled(run.values + begin, end - begin, 1 / half_to_float(scales[group]), codes + begin);
  });
}

void pairs_of(const uint8_t* HWY_RESTRICT codes, int64_t count, uint8_t* HWY_RESTRICT pairs) {
  for (int64_t i = 0; i < count; ++i) {
    uint16_t both = 0;
    std::memcpy(&both, codes + 2 * i, sizeof(both));
    pairs[i] = (both & 0xFU) | (both >> 4U & 0xF0U);
  }
}

}  // namespace aneroid::encoding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::encoding {

HWY_EXPORT(peaks_of);
HWY_EXPORT(codes_of);
HWY_EXPORT(pairs_of);

void raise_peaks(const Run& run, int32_t* peaks) {
  HWY_DYNAMIC_DISPATCH(peaks_of)(run, peaks);
}

void encode(const Run& run, const uint16_t* scales, int8_t* codes) {
  HWY_DYNAMIC_DISPATCH(codes_of)(run, scales, codes);
}

void pack_pairs(const uint8_t* codes, int64_t count, uint8_t* pairs) {
  HWY_DYNAMIC_DISPATCH(pairs_of)(codes, count, pairs);
}

}  // namespace aneroid::encoding
#endif
