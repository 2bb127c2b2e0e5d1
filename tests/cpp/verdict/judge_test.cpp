#include "verdict/judge.h"

#include <gmock/gmock.h>

#include "ane/sketch.h"
#include "ops/notation.h"

namespace aneroid {
namespace {

using testing::HasSubstr;

/// The verdict on `given` as the one output of `body`, which is right for `input`.
Agreements verdict_on(std::string_view body, std::string_view input, std::string_view given) {
  Model model = sketch("fp32[2, 4] x", body);
  Function& function = model.programs[0].function();
  const Value& output = function[function.body.outputs[0]];
  function.signature = {.inputs = {describe("x", function[function.inputs[0]].type)},
                        .outputs = {describe(output.name, output.type)}};
  const Steps steps = {{.origin = "a step", .arrays = {{"x", tensor_from(input)}}}};
  return Judge({model, {}, steps, run(model, steps)}, std::nullopt).compare({{tensor_from(given)}});
}

TEST(Judge, ExcusesAnIndexOnlyAtANearTie) {
  const auto verdict = [](std::string_view given) {
    return verdict_of(verdict_on("int32[2] y = reduce_argmax(x = x, axis: 1);",
                                 "fp32[2,4](1,5,4.999,0,3,2,1,0)", given));
  };
  EXPECT_EQ(verdict("int32[2](2,0)"), Verdict::Agrees);
  EXPECT_EQ(verdict("int32[2](1,1)"), Verdict::Disagrees);
  EXPECT_EQ(verdict("int32[2](9,0)"), Verdict::Disagrees);
}

TEST(Judge, DoesNotJudgeByAConstant) {
  const Agreements result =
      verdict_on("fp32[2, 4] y = relu(x = x);", "fp32[2,4](-1,-2,-3,-4,-1,-2,-3,-4)",
                 "fp32[2,4](0,0,0,0,0,0,0,0)");
  EXPECT_EQ(verdict_of(result), Verdict::NotJudged);
  EXPECT_THAT(result[0].unjudged, HasSubstr("constant 0"));
}

TEST(Measures, AreNotFooledByAMaskOrAnOutlier) {
  for (const float large : {-1e4F, -HUGE_VALF, 900.0F}) {
    const std::vector<float> right = {large, 1, -1, 1, -1};
    EXPECT_GT(measure(std::vector<float>{large, 1, 1, 1, -1}, right, {}).noise, 0.5);
    EXPECT_LT(measure(std::vector<float>{large * 1.001F, 1.001F, -1, 1, -1}, right, {}).noise,
              0.002);
  }
}

TEST(Measures, GiveTheKlOfLogitsWhateverTheirOffset) {
  const std::vector<float> right = {101, 100};
  const double top = 1 / (1 + std::exp(-1.0));
  const Choices choices =
      measure(std::vector<float>{100, 100}, right, {.row = 2, .may_be_logits = true})
          .choices.value();
  EXPECT_NEAR(choices.kl, top * std::log(2 * top) + (1 - top) * std::log(2 * (1 - top)), 1e-9);
}

TEST(Measures, GiveTheKlOfAWholeVocabulary) {
  constexpr int kRow = 50000;
  std::vector<float> right(kRow, 100);
  right[7] = 112;
  const double top = 1 / (1 + (kRow - 1) * std::exp(-12.0));
  const double kl =
      top * std::log(kRow * top) + (1 - top) * std::log(kRow * (1 - top) / (kRow - 1));
  const Choices choices =
      measure(std::vector<float>(kRow, 100), right, {.row = kRow, .may_be_logits = true})
          .choices.value();
  EXPECT_NEAR(choices.kl, kl, 1e-5 * kl);
  EXPECT_EQ(choices.changed, 1);
}

TEST(Limits, PrintPlainNumbers) {
  EXPECT_EQ(plain_number(200), "200");
  EXPECT_EQ(plain_number(0.0000312), "0.000031");
  EXPECT_EQ(plain_number(0.25), "0.25");
}

}  // namespace
}  // namespace aneroid
