#include "ane/support.h"

#include <gmock/gmock.h>

#include "ane/sketch.h"
#include "support/error.h"

namespace aneroid {
namespace {

// The expected verdicts are those that Core ML recorded on an M4, an M3 Max and an M2.

Support verdict(const Model& model, std::string_view chip = "m4") {
  const Function& function = model.programs[0].function();
  return support_of(Graph(function), function.body.ops.back(), {.chip = &chip_named(chip)});
}

Model unary(std::string_view op, std::string_view type = "fp16[1, 64, 32, 32]") {
  return sketch(fmt::format("{} x", type), fmt::format("{} y = {}(x = x);", type, op));
}

TEST(Support, ExtentsDependOnTheGeneration) {
  EXPECT_EQ(verdict(unary("relu", "fp16[1, 1, 1, 16384]"), "m2").runs, true);
  EXPECT_EQ(verdict(unary("relu", "fp16[1, 1, 1, 16385]"), "m2").obstacle, Obstacle::Extent);
  EXPECT_EQ(verdict(unary("relu", "fp16[1, 65536, 1, 1]"), "m2").runs, true);
  EXPECT_EQ(verdict(unary("relu", "fp16[1, 1, 1, 65536]")).runs, true);
  EXPECT_EQ(verdict(unary("relu", "fp16[1, 1, 1, 65537]")).runs, false);
}

TEST(Support, ProductsHaveALongestSum) {
  const auto linear = [](int inputs) {
    return sketch(fmt::format("fp16[1, {}] x", inputs),
                  fmt::format("fp16[1, 8] y = linear(x = x, weight = fp16[8, {}](?));", inputs));
  };
  EXPECT_EQ(verdict(linear(16384), "m3max").runs, true);
  EXPECT_EQ(verdict(linear(16512), "m3max").runs, false);
  EXPECT_EQ(verdict(linear(32768)).runs, true);
  EXPECT_EQ(verdict(linear(40000)).runs, false);
}

TEST(Support, KernelsHaveALargestSize) {
  const auto runs = [](std::string_view kernel) {
    return verdict(sketch("fp16[1, 8, 64, 64] x",
                          fmt::format("fp16[1, 8, 64, 64] y = conv(x = x, weight = fp16[8, 8, "
                                      "{}](?), pad_type: 'same');",
                                      kernel)))
        .runs;
  };
  for (const auto* kernel : {"1, 15", "31, 1", "16, 16"}) {
    EXPECT_EQ(runs(kernel), true) << kernel;
  }
  for (const auto* kernel : {"1, 16", "32, 1", "17, 17"}) {
    EXPECT_EQ(runs(kernel), false) << kernel;
  }
}

TEST(Support, OnlyStridesOfTwosAndThreesShortenAKernel) {
  const auto runs = [](int patch) {
    return verdict(sketch(fmt::format("fp16[1, 3, {0}, {0}] x", 4 * patch),
                          fmt::format("fp16[1, 8, 4, 4] y = conv(x = x, weight = fp16[8, 3, {0}, "
                                      "{0}](?), strides: [{0}, {0}]);",
                                      patch)),
                   "m1")
        .runs;
  };
  EXPECT_EQ(runs(14), false);
  EXPECT_EQ(runs(16), true);
}

TEST(Support, OpsAndDtypes) {
  EXPECT_EQ(verdict(unary("sin")).runs, true);
  EXPECT_EQ(verdict(unary("sin"), "m2").obstacle, Obstacle::OpType);
  EXPECT_EQ(verdict(unary("tan")).runs, false);
  EXPECT_EQ(verdict(unary("relu", "fp32[8]")).obstacle, Obstacle::WideFloats);
  EXPECT_EQ(verdict(unary("abs", "int32[8]")).obstacle, Obstacle::Integers);
}

TEST(Support, SaysWhatIsUnknownOrExtrapolated) {
  EXPECT_EQ(verdict(unary("warp")).runs, std::nullopt);
  EXPECT_FALSE(verdict(unary("relu")).extrapolated);
  EXPECT_TRUE(verdict(unary("relu"), "a14").extrapolated);
}

TEST(Target, NamesChipsProductsAndReleases) {
  EXPECT_EQ(chip_named("iPhone 15 Pro").name, "a17pro");
  EXPECT_EQ(os_named("macos15"), 18);
  EXPECT_EQ(os_named("ios17.4"), 17);
  EXPECT_EQ(os_name(18, chip_named("m1")), "macos15");
  EXPECT_THAT([] { chip_named("a17"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("a17pro")));
  EXPECT_THROW(os_named("ios20"), Error);
  EXPECT_THROW(units_named("gpu"), Error);
}

}  // namespace
}  // namespace aneroid
