#include "support/half_arrays.h"

#include <bit>
#include <limits>
#include <numeric>

#include "kernels/harness.h"
#include "support/small_floats.h"

namespace aneroid::kernels {
namespace {

bool same(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

/// Every fp16 value, every tie between two of them with its neighbours, and the extremes.
std::vector<float> rounding_cases() {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values = {Limits::quiet_NaN(), Limits::infinity(), Limits::max(),
                               Limits::denorm_min(), 1e5F};
  for (uint16_t half = 0; half < 0x7C00; ++half) {
    const float low = half_to_float(half);
    const float high = low == kHalfMax ? 65536.0F : half_to_float(half + 1);
    const float tie = (low + high) / 2;
    values.insert(values.end(), {low, std::nextafter(tie, low), tie, std::nextafter(tie, high)});
  }
  for (size_t i = values.size(); i-- > 0;) {
    values.push_back(-values[i]);
  }
  return values;
}

TEST(HalfArrays, WidensEveryHalf) {
  std::vector<uint16_t> halves(65536 + 3);
  std::iota(halves.begin(), halves.end(), 0);
  Misaligned source(halves);
  on_every_target([&] {
    std::vector<float> floats(halves.size());
    widen_halves(source.data(), floats.data(), std::ssize(floats));
    for (size_t i = 0; i < halves.size(); ++i) {
      ASSERT_TRUE(same(floats[i], half_to_float(halves[i]))) << halves[i];
    }
  });
}

TEST(HalfArrays, NarrowsToNearestEven) {
  const std::vector<float> values = rounding_cases();
  on_every_target([&] {
    Misaligned halves{std::vector<uint16_t>(values.size())};
    narrow_to_halves(values.data(), halves.data(), std::ssize(values));
    std::vector<float> rounded = values;
    round_to_halves(rounded.data(), std::ssize(rounded));
    for (size_t i = 0; i < values.size(); ++i) {
      uint16_t half = 0;
      std::memcpy(&half, halves.data() + 2 * i, sizeof(half));
      const float expected = round_to_half(values[i]);
      ASSERT_TRUE(same(half_to_float(half), expected)) << values[i];
      ASSERT_TRUE(same(rounded[i], expected)) << values[i];
    }
  });
}

TEST(HalfArrays, StopsAtTheCount) {
  on_every_target([] {
    for (int count = 0; count < 40; ++count) {
      std::vector<float> values(40, 2049.0F);
      round_to_halves(values.data(), count);
      for (int i = 0; i < 40; ++i) {
        ASSERT_EQ(values[i], i < count ? 2048.0F : 2049.0F);
      }
    }
  });
}

}  // namespace
}  // namespace aneroid::kernels
