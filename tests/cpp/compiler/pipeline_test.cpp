#include <gmock/gmock.h>

#include "compiler/block.h"
#include "compiler/judged.h"
#include "compiler/partition.h"
#include "rewrite/dim.h"

namespace aneroid::compiler {
namespace {

using testing::HasSubstr;

TEST(Pipeline, KeepsNamedSizesAndModules) {
  const CompileOptions options;
  const Settings settings(options, Product::Pte);
  const std::vector<Source> sources = {block_source()};
  std::vector<Job> jobs = prepare(sources, settings);
  Function function = build(jobs, settings).model.programs.at(0).function();

  const auto relu = std::ranges::find(function.body.ops, "relu", &Op::type);
  ASSERT_NE(relu, function.body.ops.end());
  EXPECT_EQ(relu->module, "mlp.1");
  const NamedSize rows = function[relu->outputs[0]].sizes.at(0);
  EXPECT_EQ(rows.name, "s0");
  EXPECT_EQ(rows.range, (SizeRange{1, 16}));

  Builder builder(function);
  const expr::Dim given = expr::size(builder[function.inputs[0]], 0);
  EXPECT_TRUE((expr::size(builder[relu->outputs[0]], 0) - given).is(0));
}

TEST(Pipeline, CompressesToASizeAndHoldsAStepOut) {
  Source source = block_source();
  source.inputs.push_back({.arrays = {{"x", random_tensor({DType::F32, {5, 64}}, 3, 0)}}});
  const CompileOptions options{.bits = 15};
  const Judged result = compile_and_judge({source}, {options, Product::Pte}, {std::identity()});
  ASSERT_TRUE(result.compression);
  EXPECT_LE(result.compression->bits(), 15);
  EXPECT_THAT(result.compression->layers.at(0).scheme, HasSubstr("palette"));
  EXPECT_EQ(result.methods.at(0).outputs.at(0).step, 1);
  EXPECT_EQ(verdict_of(result.methods.at(0).outputs), Verdict::Agrees);
}

TEST(Pipeline, WritesAgainOnlyAfterTryingSaferForms) {
  for (const double tolerance : {0.01, 0.0}) {
    const CompileOptions options{.tolerance = tolerance};
    int writes = 0;
    const Judged result =
        compile_and_judge({block_source()}, {options, Product::Pte}, {[&](const Model& model) {
                            ++writes;
                            return model;
                          }});
    EXPECT_EQ(writes, tolerance > 0 ? 1 : 2);
    EXPECT_EQ(all_hold(result.methods.at(0).outputs), tolerance > 0);
  }
}

TEST(Pipeline, RescalesWhatWouldOverflowAndJudgesWithoutInputs) {
  Source source = block_source();
  const auto judged = [&](const CompileOptions& options) {
    return compile_and_judge({source}, {options, Product::Pte}, {std::identity()}).methods.at(0);
  };
  Tensor& x = source.inputs[0].arrays[0].second;
  std::vector<double> values = x.to_reals();
  std::ranges::for_each(values, [](double& value) { value *= 5000; });
  x = Tensor::from_reals(DType::F32, x.shape(), values);
  EXPECT_GT(judged({}).rescaled_ops, 0);
  EXPECT_EQ(verdict_of(judged({}).outputs), Verdict::Agrees);
  EXPECT_EQ(verdict_of(judged({.weights = "palette1"}).outputs), Verdict::NotJudged);
  source.inputs.push_back({.arrays = {{"x", random_tensor({DType::F32, {5, 64}}, 3, 0)}}});
  EXPECT_TRUE(judged({.weights = "palette1"}).is_overcompressed);

  source.inputs.clear();
  EXPECT_EQ(verdict_of(judged({}).outputs), Verdict::Agrees);
  EXPECT_EQ(verdict_of(judged({.skips_run = true}).outputs), Verdict::NotJudged);
}

TEST(Partition, NamesWhatCannotBeLowered) {
  torch::ExportedProgram program = *block_source().program;
  EXPECT_EQ(compile_obstacle(program, {}), "");
  program.graph.nodes[1].op = "aten::unheard_of";
  EXPECT_THAT(compile_obstacle(program, {}), HasSubstr("aten::unheard_of at block.py:8"));
}

}  // namespace
}  // namespace aneroid::compiler
