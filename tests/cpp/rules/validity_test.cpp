#include "rules/harness.h"

namespace aneroid {
namespace {

Model valid() {
  return sketch("fp16[4] x", "fp16[4] y = relu(x = x);");
}

TEST(Validity, AValidProgramHasNoFindings) {
  EXPECT_THAT(diagnose(valid()).findings, testing::IsEmpty());
}

TEST(Validity, GroupsWrongTypesByOp) {
  const Model model = sketch("fp16[4] x", "fp16[3] a = relu(x = x); fp16[2] y = relu(x = x);");
  EXPECT_TRUE(finds("wrong-type", model, "Likewise 1 more op"));
  EXPECT_THAT(findings("wrong-type", model).at(0).ops, testing::ElementsAre(0, 1));
}

TEST(Validity, ReportsTheVerifiersOtherProblems) {
  EXPECT_TRUE(finds("bad-arguments", sketch("fp16[4] x", "fp16[4] y = add(x = x);"), "add `y`"));
  EXPECT_TRUE(finds("unknown-op", sketch("fp16[4] x", "fp16[4] y = warp(x = x);"), "warp"));
  const Model early =
      sketch("fp16[1, 4, 8] x",
             "fp16[1, 4, 8] y = scaled_dot_product_attention(query = x, key = x, value = x);", "y",
             "ios17");
  EXPECT_TRUE(finds("op-too-new", early, "scaled_dot_product_attention"));
}

TEST(RankLimit, AllowsFiveAxes) {
  const auto expanded = [](std::string_view from) {
    return sketch(fmt::format("fp16[{}] x", from),
                  fmt::format("fp16[1, {}] y = expand_dims(x = x, axes: [0]);", from));
  };
  EXPECT_TRUE(finds("rank-limit", expanded("2, 2, 2, 2, 2"), "rank 6"));
  EXPECT_TRUE(spares("rank-limit", expanded("2, 2, 2, 2")));
}

TEST(OsTooOld, ComparesWithTheOpset) {
  EXPECT_TRUE(finds("os-too-old", valid(), "needs ios18", {.os = 17}));
  EXPECT_TRUE(spares("os-too-old", valid(), {.os = 18}));
}

TEST(NoInputs, IsAllowedFromIos18) {
  constexpr std::string_view kBody = "fp16[2] y = fill(shape: [2], value: 1.0);";
  EXPECT_TRUE(finds("no-inputs", sketch("", kBody, "y", "ios17"), "iOS 17"));
  EXPECT_TRUE(spares("no-inputs", sketch("", kBody)));
}

}  // namespace
}  // namespace aneroid
