#include <set>

#include "ops/registry.h"
#include "rules/harness.h"
#include "support/error.h"

namespace aneroid {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model troubled() {
  return sketch("fp16[1, 2048] x", R"(
    fp16[1, 70000] wide = linear(x = x, weight = fp16[70000, 2048](?));
    fp16[1, 2048] a = softplus(x = x);
    fp16[1, 2048] b = softplus(x = a);
    fp16[1, 7] y = relu(x = b);)");
}

std::vector<std::string_view> ids(const Diagnosis& diagnosis) {
  std::vector<std::string_view> found;
  found.reserve(diagnosis.findings.size());
  for (const Finding& finding : diagnosis.findings) {
    found.push_back(finding.rule->id);
  }
  return found;
}

TEST(Diagnose, GroupsByCauseAndPutsTheWorstFirst) {
  const Model model = troubled();
  const Diagnosis diagnosis = diagnose(model);
  ASSERT_THAT(ids(diagnosis), ElementsAre("wrong-type", "softplus-overflow", "extent-limit"));
  EXPECT_THAT(diagnosis.findings[1].ops, ElementsAre(1, 2));
}

TEST(Diagnose, SilencesRulesAndSuggestsForASlip) {
  const Model model = troubled();
  EXPECT_THAT(ids(diagnose(model, {}, {"wrong-type", "extent-limit"})),
              ElementsAre("softplus-overflow"));
  EXPECT_THAT([&] { diagnose(model, {}, {"extent-limt"}); },
              ThrowsMessage<Error>(HasSubstr("extent-limit")));
}

TEST(Diagnose, TakesTheUnitsFromThePteUnlessGiven) {
  const Type type{DType::F16, {4}};
  Model model =
      hosted(sketch("fp16[4] x", "fp16[4] y = relu(x = x);", "y", "ios16"), {type}, {type});
  model.host->methods[0].delegates[0].compile_specs = {{"compute_units", "cpu_and_gpu"}};
  const Target target = diagnose(model).functions.at(0).target;
  EXPECT_EQ(target.units, ComputeUnits::CpuAndGpu);
  EXPECT_EQ(target.os, 16);
  EXPECT_EQ(diagnose(model, {.units = kCpuOnly}).functions.at(0).target.units, kCpuOnly);
}

TEST(Diagnose, ChargesAMethodForItsConversionsAndKernels) {
  const Shape shape{1024, 1024};
  Model model = hosted(sketch("fp16[1024, 1024] x", "fp16[1024, 1024] y = relu(x = x);"),
                       {{DType::F32, shape}}, {{DType::F16, shape}});
  model.host->methods[0].instructions.push_back({.arguments = {1, 0, 0}, .kernel = "aten::abs"});
  const Diagnosis diagnosis = diagnose(model);
  const MethodForecast& method = diagnosis.methods.at(0);
  EXPECT_EQ(method.core_ml_ms, diagnosis.functions[0].forecast.ms);
  EXPECT_GT(method.boundary_ms, 0.1);
  EXPECT_GT(method.host_ms, 0.1);
  EXPECT_DOUBLE_EQ(method.ms, method.core_ml_ms + method.boundary_ms + method.host_ms);
}

TEST(Diagnose, SurvivesEveryOpWithoutItsArgumentsOrResults) {
  for (const OpDef& definition : all_ops()) {
    Model model = sketch("fp16[2, 2] x", "fp16[2, 2] a = relu(x = x); fp16[2, 2] y = relu(x = a);");
    std::vector<Op>& ops = model.programs[0].function().body.ops;
    ops[0].type = ops[1].type = definition.name;
    ops[0].inputs.clear();
    EXPECT_NO_THROW(diagnose(model)) << definition.name;
    ops[1].outputs.clear();
    EXPECT_NO_THROW(diagnose(model)) << definition.name;
  }
}

TEST(Catalogue, EveryRuleIsCompleteAndNamedOnce) {
  std::set<std::string_view> seen;
  for (const Rule* rule : all_rules()) {
    EXPECT_TRUE(seen.insert(rule->id).second) << rule->id;
    EXPECT_TRUE(rule->explanation.ends_with('.') && rule->remedy.ends_with('.')) << rule->id;
    EXPECT_FALSE(rule->title.empty() || rule->sources.empty()) << rule->id;
  }
}

}  // namespace
}  // namespace aneroid
