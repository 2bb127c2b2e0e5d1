#include "runtime/kernels/fixed_point.h"

#include "kernels/harness.h"
#include "support/small_floats.h"

namespace aneroid::kernels {
namespace {

float engine_sum(const std::vector<float>& a, const std::vector<float>& b, float bias = 0) {
  return round_ties_away(running_sum(a.data(), b.data(), std::ssize(a), bias));
}

// The examples of the study that fixed_point.h cites.
TEST(FixedPoint, FollowsThePublishedRules) {
  EXPECT_EQ(engine_sum({2048, 1}, {1, 1}), 2050);
  EXPECT_EQ(engine_sum({-2048, -1}, {1, 1}), -2050);
  EXPECT_EQ(engine_sum({16384, 16376}, {1, 1}), 32768);
  EXPECT_EQ(engine_sum({16384, 16384, -16384}, {1, 1, 1}), INFINITY);
  EXPECT_EQ(engine_sum({0x1.fcp-9}, {0x1.fcp-8}), 0);
  EXPECT_EQ(engine_sum({0x1.8p-8}, {0x1p-8}), 0x1p-15);
  EXPECT_EQ(engine_sum({}, {}, 0x1p-17), 0x1p-16);
  EXPECT_EQ(engine_sum({INFINITY}, {0.0625}), 4096);
  EXPECT_EQ(engine_sum({NAN}, {0.0625}), 6144);
  EXPECT_FALSE(std::signbit(engine_sum({-1}, {0})));
}

TEST(FixedPoint, RoundsEveryTieAwayFromZero) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double low = half_to_float(bits);
    const double high = half_to_float(bits + 1);
    const double tie = (low + high) / 2;
    ASSERT_EQ(round_ties_away(-tie), -high);
    ASSERT_EQ(round_ties_away(tie * (1 - 0x1p-32)), low);
  }
  EXPECT_EQ(round_ties_away(65520), INFINITY);
}

/// Values whose exponents spread from the subnormals up to `top`, many with few bits, to make ties.
std::vector<float> spread_halves(int64_t count, int top, unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<float> values(count);
  for (float& value : values) {
    const uint32_t bits = engine() & (engine() % 2 == 0 ? 0x83FFU : 0x8300U);
    value = half_to_float(bits | ((engine() % (top + 16)) << 10U));
  }
  return values;
}

TEST(FixedPoint, VectorsGiveTheBitsOfTheRule) {
  ThreadPool pool(2);
  on_every_target([&] {
    for (const auto& [m, n, k, top] : {std::tuple<int64_t, int64_t, int64_t, int>{1, 1, 1, 0},
                                       {5, 7, 37, -4},
                                       {9, 130, 16, 2},
                                       {133, 3, 9, 7},
                                       {4, 4, 8, 16}}) {
      const std::vector<float> a = spread_halves(m * k, top, 1);
      const std::vector<float> b = spread_halves(n * k, top, 2);
      const std::vector<float> bias = spread_halves(n, top, 3);
      const auto rows = [size = k](const std::vector<float>& values) {
        return RowSource{std::ssize(values) / size, [&values, size](int64_t row, float* out) {
                           std::copy_n(&values[row * size], size, out);
                         }};
      };
      std::vector<float> c(m * n);
      multiply_in_fixed_point(pool, {k, rows(a), rows(b), c.data(), n, 1, bias.data()});
      for (int64_t i = 0; i < m * n; ++i) {
        ASSERT_EQ(c[i], round_ties_away(running_sum(&a[i / n * k], &b[i % n * k], k, bias[i % n])));
      }
    }
  });
}

}  // namespace
}  // namespace aneroid::kernels
