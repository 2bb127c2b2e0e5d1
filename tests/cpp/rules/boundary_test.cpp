#include "rules/harness.h"

namespace aneroid {
namespace {

using enum DType;

Model relu(const Type& input, const Type& output) {
  return hosted(sketch("fp16[5, 5] x", "fp16[5, 5] y = relu(x = x);"), {input}, {output});
}

Type matrix(DType dtype) {
  return {dtype, {5, 5}};
}

TEST(OutputMismatch, ComparesRankAndSize) {
  EXPECT_TRUE(finds("output-mismatch", relu(matrix(F16), {F16, {5}}),
                    "as [5, 5], but method `forward` has room for [5]"));
  EXPECT_TRUE(finds("output-mismatch", relu(matrix(F16), {F16, {25}}), "[25]"));
  EXPECT_TRUE(finds("output-mismatch", relu(matrix(F16), {F16, {5, 6}}), "[5, 6]"));
  EXPECT_TRUE(finds("output-mismatch", relu(matrix(F16), {F16, {}}), "room for []"));
  EXPECT_TRUE(spares("output-mismatch", relu(matrix(F16), matrix(F16))));
}

TEST(OutputMismatch, TakesAScalarAsOneElement) {
  const Model sum = sketch("fp16[4] x", "fp16 y = reduce_sum(x = x, keep_dims: false);");
  EXPECT_TRUE(spares("output-mismatch", hosted(sum, {{F16, {4}}}, {{F16, {}}})));
  EXPECT_TRUE(spares("output-mismatch", hosted(sum, {{F16, {4}}}, {{F16, {1}}})));
}

TEST(OutputMismatch, LetsABoundedTensorShrink) {
  for (const int64_t bound : {4, 8}) {
    Model model = relu(matrix(F16), {F16, {bound, 5}});
    model.host->methods[0].values[1].tensor.dynamism = HostTensor::Dynamism::Bounded;
    EXPECT_EQ(findings("output-mismatch", model).size(), bound < 5 ? 1U : 0U);
  }
}

TEST(OutputMismatch, WarnsOnlyOfFloatIntoInteger) {
  EXPECT_EQ(findings("output-mismatch", relu(matrix(F16), matrix(I64))).at(0).severity,
            Severity::Warning);
  EXPECT_TRUE(spares("output-mismatch", relu(matrix(F16), matrix(F32))));
  EXPECT_TRUE(spares("output-mismatch", relu(matrix(F16), matrix(Bool))));
}

TEST(OutputMismatch, FindsAResultThatIsNotReturned) {
  Model model = relu(matrix(F16), matrix(F16));
  model.host->payloads[0].bindings[""].outputs = {"other"};
  EXPECT_TRUE(finds("output-mismatch", model, "`other`"));
}

TEST(RepeatedOutput, IsAnErrorOnlyBehindADelegate) {
  const Model twice = sketch("fp16[5, 5] x", "fp16[5, 5] y = relu(x = x);", "y, y");
  const Model called = hosted(twice, {matrix(F16)}, {matrix(F16), matrix(F16)});
  EXPECT_EQ(findings("repeated-output", twice).at(0).severity, Severity::Warning);
  EXPECT_EQ(findings("repeated-output", called).at(0).severity, Severity::Error);
  EXPECT_TRUE(finds("output-mismatch", called, "passes 3 arguments"));
  EXPECT_TRUE(spares("repeated-output", relu(matrix(F16), matrix(F16))));
}

TEST(InputMismatch, ComparesShapes) {
  EXPECT_TRUE(finds("input-mismatch", relu({F16, {5, 4}}, matrix(F16)), "[5, 4]"));
  EXPECT_TRUE(spares("input-mismatch", relu(matrix(F32), matrix(F16))));
}

TEST(DelegateArgument, RefusesInt8AndNumbersAndUnknownUnits) {
  EXPECT_TRUE(finds("delegate-argument", relu(matrix(I8), matrix(F16)), "int8"));
  Model model = relu(matrix(U8), matrix(F16));
  EXPECT_TRUE(spares("delegate-argument", model));
  model.host->methods[0].delegates[0].compile_specs = {{"compute_units", "CPU_AND_NE"}};
  EXPECT_TRUE(finds("delegate-argument", model, "`CPU_AND_NE`"));
  model.host->methods[0].delegates[0].compile_specs = {};
  model.host->methods[0].values[0].kind = HostValue::Kind::Int;
  EXPECT_TRUE(finds("delegate-argument", model, "not a tensor"));
}

TEST(Int64Narrowed, SparesTokens) {
  const Model sum = sketch("int32[2] x", "int32[2] y = add(x = x, y: 1);");
  EXPECT_TRUE(finds("int64-narrowed", hosted(sum, {{I64, {2}}}, {{I64, {2}}}), "wrap"));
  EXPECT_TRUE(spares("int64-narrowed", hosted(sum, {{I64, {2}}}, {{F32, {2}}})));
}

TEST(BoundaryConversion, CountsOnlyChangesOfDtype) {
  const Model large = sketch("fp16[2048, 2048] x", "fp16[2048, 2048] y = relu(x = x);");
  const Type half{F16, {2048, 2048}};
  EXPECT_TRUE(finds("boundary-conversion", hosted(large, {{F32, half.shape}}, {half}), "copying"));
  EXPECT_TRUE(spares("boundary-conversion", hosted(large, {half}, {half})));
}

TEST(ManyPartitions, IsSaidOnceForAMethod) {
  Model model = relu(matrix(F16), matrix(F16));
  Method& method = model.host->methods[0];
  for (int piece = 1; piece < 8; ++piece) {
    EXPECT_TRUE(spares("many-partitions", model));
    method.delegates.push_back(method.delegates[0]);
    method.instructions.push_back(method.instructions[0]);
    method.instructions.back().target = piece;
  }
  EXPECT_TRUE(finds("many-partitions", model, "8 small"));
}

TEST(NarrowIo, FindsALastAxisOfOne) {
  const auto conv = [](std::string_view sizes) {
    return sketch(
        fmt::format("fp16[1, 512, {}] x", sizes),
        fmt::format("fp16[1, 512, {}] y = conv(x = x, weight = fp16[512, 512, 1, 1](?));", sizes));
  };
  EXPECT_TRUE(finds("narrow-io", conv("1024, 1"), "padded"));
  EXPECT_TRUE(spares("narrow-io", conv("1, 1024")));
}

}  // namespace
}  // namespace aneroid
