#include "rules/harness.h"

namespace aneroid {
namespace {

TEST(SoftplusOverflow, CountsWhereverTheOpIsEligible) {
  const Model model = sketch("fp16[4] x", "fp16[4] y = softplus(x = x);");
  EXPECT_TRUE(finds("softplus-overflow", model, "10.4"));
  EXPECT_TRUE(spares("softplus-overflow", model, {.units = kCpuOnly}));
  EXPECT_TRUE(spares("softplus-overflow", sketch("fp32[4] x", "fp32[4] y = softplus(x = x);")));
  EXPECT_TRUE(spares(
      "softplus-overflow",
      sketch("fp16[4] x", "fp16[4] m = minimum(x = x, y: 10.0); fp16[4] y = softplus(x = m);")));
}

TEST(LogsumexpOverflow, SparesAShiftedSum) {
  const auto sum = [](std::string_view of) {
    return sketch("fp16[2, 32] x", fmt::format(R"(
      fp16[2, 1] most = reduce_max(x = x, axes: [1], keep_dims: true);
      fp16[2, 32] shifted = sub(x = x, y = most);
      fp16[2, 1] y = reduce_log_sum_exp(x = {}, axes: [1], keep_dims: true);)",
                                               of));
  };
  // The report has the cliff at 7.63 for 32 terms.
  EXPECT_TRUE(finds("logsumexp-overflow", sum("x"), "above 7.6"));
  EXPECT_TRUE(spares("logsumexp-overflow", sum("shifted")));
}

TEST(LogOfSoftmax, NeedsFp16) {
  const auto log = [](std::string_view dtype) {
    return sketch(fmt::format("{}[8] x", dtype),
                  fmt::format("{0}[8] p = softmax(x = x); {0}[8] y = log(x = p);", dtype));
  };
  EXPECT_TRUE(finds("log-of-softmax", log("fp16"), "minus infinity"));
  EXPECT_TRUE(spares("log-of-softmax", log("fp32")));
}

TEST(StreamOverflow, NeedsARunThatComesNearTheLimit) {
  const Model model = sketch("fp16[2, 2] x", "fp16[2, 2] y = matmul(x = x, y = x);");
  const auto count = [&](double peak) {
    return std::ranges::count(diagnose(model, {}, {}, {{"main", {{"y", peak}}}}).findings,
                              &rule_named("stream-overflow"), &Finding::rule);
  };
  EXPECT_EQ(count(9000), 1);
  EXPECT_EQ(count(8000), 0);
  EXPECT_TRUE(spares("stream-overflow", model));
}

TEST(SquareOverflow, KnowsEachSpellingOfASquare) {
  const auto mean = [](std::string_view square) {
    return sketch("fp16[8] x", fmt::format(R"(
      fp16[8] small = mul(x = x, y: 0.01);
      fp16[8] s = {};
      fp16[1] y = reduce_mean(x = s, axes: [0], keep_dims: true);)",
                                           square));
  };
  for (const auto* square : {"square(x = x)", "mul(x = x, y = x)", "pow(x = x, y: 2.0)"}) {
    EXPECT_TRUE(finds("square-overflow", mean(square), "256"));
  }
  EXPECT_TRUE(spares("square-overflow", mean("square(x = small)")));
  EXPECT_TRUE(spares("square-overflow", mean("mul(x = x, y = small)")));
}

TEST(InfiniteMask, FollowsTheMaskToTheSoftmax) {
  const auto masked = [](std::string_view fill) {
    return sketch("fp16[2, 2] x, bool[2, 2] keep", fmt::format(R"(
      fp16[2, 2] mask = select(cond = keep, a: 0.0, b: {});
      fp16[2, 2] scores = add(x = x, y = mask);
      fp16[2, 2] y = softmax(x = scores);)",
                                                               fill));
  };
  EXPECT_TRUE(finds("infinite-mask", masked("-inf"), "minus infinity"));
  EXPECT_TRUE(finds("infinite-mask", masked("-65504.0"), "minus infinity"));
  EXPECT_TRUE(spares("infinite-mask", masked("-10000.0")));
}

TEST(SliceSaturation, SparesChipsKnownToBeExact) {
  const Model model =
      sketch("fp16[2, 8] x", "fp16[2, 4] y = slice_by_size(x = x, begin: [0, 4], size: [2, 4]);");
  EXPECT_TRUE(finds("slice-saturation", model, "4094", on("m2")));
  EXPECT_TRUE(spares("slice-saturation", model, on("m4")));
}

TEST(InfiniteMask, IsFollowedThroughAJoinButNotIntoACondition) {
  EXPECT_TRUE(finds("infinite-mask", sketch("fp16[2] x", R"(
    fp16[3] scores = concat(values = (x, fp16[1]([-inf])), axis: 0);
    fp16[3] y = softmax(x = scores, axis: 0);)"),
                    "minus infinity"));
  EXPECT_TRUE(spares("infinite-mask", sketch("fp16[2] x, bool[2] keep", R"(
    fp16[2] marks = select(cond = keep, a: 0.0, b: -inf);
    bool[2] hidden = cast(x = marks, dtype: 'bool');
    fp16[2] scores = select(cond = hidden, a: -10000.0, b = x);
    fp16[2] y = softmax(x = scores, axis: 0);)")));
}

TEST(NanTest, SparesFp32AndOtherComparisons) {
  EXPECT_TRUE(
      finds("nan-test", sketch("fp16[4] x", "bool[4] y = not_equal(x = x, y = x);"), "NaN"));
  EXPECT_TRUE(spares("nan-test", sketch("fp32[4] x", "bool[4] y = not_equal(x = x, y = x);")));
  EXPECT_TRUE(spares("nan-test", sketch("fp16[4] x", "bool[4] y = not_equal(x = x, y: 1.0);")));
}

TEST(Int32Overflow, SparesSmallFactorsAndRemainders) {
  EXPECT_TRUE(
      finds("int32-overflow", sketch("int32[4] x", "int32[4] y = mul(x = x, y: 50257);"), "42730"));
  EXPECT_TRUE(spares("int32-overflow", sketch("int32[4] x", "int32[4] y = mul(x = x, y: 64);")));
  EXPECT_TRUE(spares("int32-overflow", sketch("int32[4] x", R"(
    int32[4] rest = mod(x = x, y: 1021);
    int32[4] y = mul(x = rest, y: 50257);)")));
}

}  // namespace
}  // namespace aneroid
