#include "rules/harness.h"

namespace aneroid {
namespace {

Model with_weights(int rows) {
  return sketch("fp16[1, 16384] x",
                fmt::format("fp16[1, {0}] y = linear(x = x, weight = fp16[{0}, 16384](?));", rows));
}

TEST(WeightsSize, HasALimitForPhonesAndOneForAll) {
  EXPECT_TRUE(spares("weights-size", with_weights(30000)));
  EXPECT_TRUE(finds("weights-size", with_weights(40000), "at most 1 GB"));
  EXPECT_TRUE(spares("weights-size", with_weights(40000), on("m4")));
  EXPECT_TRUE(finds("weights-size", with_weights(58000), "1.88 GB", on("m4")));
  EXPECT_TRUE(finds("weights-size", with_weights(65537), "past 2 GiB", on("m4")));
}

TEST(LongAttention, NeedsTwoLargeOpsOrVeryManyKeys) {
  const auto attention = [](int keys, int head) {
    return sketch(fmt::format("fp16[1, 1, {1}] q, fp16[1, {0}, {1}] k", keys, head),
                  fmt::format(R"(
      fp16[1, 1, {0}] a = scaled_dot_product_attention(query = q, key = k, value = k);
      fp16[1, 1, {0}] y = scaled_dot_product_attention(query = a, key = k, value = k);)",
                              head));
  };
  EXPECT_TRUE(finds("long-attention", attention(4096, 512), "Two such ops"));
  EXPECT_TRUE(finds("long-attention", attention(32768, 64), "32768 keys"));
  EXPECT_TRUE(spares("long-attention", attention(8192, 64)));
}

TEST(SlowCompile, SparesAPatchEmbedding) {
  const auto conv = [](int stride, int size) {
    return sketch("fp16[1, 64, 32, 32] x", fmt::format(R"(
      fp16[1, 64, {1}, {1}] y = conv(x = x, weight = fp16[64, 64, 16, 16](?), strides: [{0}, {0}]);)",
                                                       stride, size));
  };
  EXPECT_TRUE(finds("slow-compile", conv(1, 17), "16x16"));
  EXPECT_TRUE(spares("slow-compile", conv(16, 2)));
  EXPECT_TRUE(finds("slow-compile", with_weights(30000), "first time"));
}

TEST(SlowCompile, KnowsWhichChipsWereSlow) {
  std::string chain = "fp16[1, 64, 64, 64] v0 = relu(x = x);";
  std::string branches = "v1";
  for (int i = 1; i <= 400; ++i) {
    chain += fmt::format("fp16[1, 64, 64, 64] v{} = conv(x = v{}, weight = fp16[64, 64, 1, 1](?));",
                         i, i - 1);
    branches += i > 1 && i <= 12 ? fmt::format(", v{}", i) : "";
  }
  const Model model = sketch(
      "fp16[1, 64, 64, 64] x",
      fmt::format("{} fp16[1, 768, 64, 64] y = concat(values = ({}), axis: 1);", chain, branches));
  EXPECT_TRUE(finds("slow-compile", model, "M6", on("m6")));
  EXPECT_TRUE(finds("slow-compile", model, "12 branches", on("m1")));
  EXPECT_TRUE(spares("slow-compile", model, on("m4")));
}

TEST(SplitInputs, NeedsPiecesOfOneTensor) {
  const auto sum = [](std::string_view second) {
    return sketch("fp16[1, 16] x, fp16[1, 8] other", fmt::format(R"(
      fp16[1, 8] a, fp16[1, 8] b = split(x = x, num_splits: 2, axis: 1);
      fp16[1, 4] p = linear(x = a, weight = fp16[4, 8](?));
      fp16[1, 4] q = linear(x = {}, weight = fp16[4, 8](?));
      fp16[1, 4] y = add(x = p, y = q);)",
                                                                 second));
  };
  EXPECT_TRUE(finds("split-inputs", sum("b"), "memory"));
  EXPECT_TRUE(spares("split-inputs", sum("other")));
}

TEST(DilatedWidth, CountsThePadding) {
  const Model model = sketch("fp16[1, 8, 16384] x", R"(
    fp16[1, 8, 16384] y = conv(x = x, weight = fp16[8, 8, 3](?), dilations: [3],
        pad_type: 'custom', pad: [3, 3]);)");
  EXPECT_TRUE(finds("dilated-width", model, "16390", on("m2")));
  EXPECT_TRUE(spares("dilated-width", model, on("m4")));
}

Model flexible(std::string_view op, const std::vector<Shape>& shapes,
               const std::vector<SizeRange>& ranges = {}) {
  Model model = sketch("fp16[?, 8] x", fmt::format("fp16[?, 8] y = {};", op));
  Feature& input = model.programs[0].function().signature.inputs[0];
  input.enumerated = shapes;
  input.ranges = ranges;
  return model;
}

TEST(FlexibleShapes, SparesAFewEnumeratedShapes) {
  const std::vector<Shape> few{{1, 8}, {3, 8}};
  EXPECT_TRUE(spares("flexible-shapes", flexible("relu(x = x)", few)));
  EXPECT_TRUE(
      finds("flexible-shapes", flexible("layer_norm(x = x, axes: [1])", few), "layer_norm"));
  EXPECT_TRUE(finds("flexible-shapes", flexible("relu(x = x)", {}, {{1, 4}, {8, 8}}), "17.4"));
  EXPECT_TRUE(
      finds("flexible-shapes", flexible("relu(x = x)", std::vector<Shape>(129, {1, 8})), "129"));
}

TEST(FlexibleShapes, RefusesListsThatCannotBePaired) {
  Model model = flexible("relu(x = x)", {{1, 8}, {3, 8}});
  std::vector<Feature>& inputs = model.programs[0].functions[0].signature.inputs;
  inputs.push_back({.name = "other", .enumerated = {{1}, {2}}});
  EXPECT_TRUE(spares("flexible-shapes", model));
  inputs.back().enumerated.push_back({3});
  EXPECT_TRUE(finds("flexible-shapes", model, "by position"));
}

TEST(SlowCompile, NamesAStridedConvolutionOverALongSignal) {
  const auto conv = [](int length) {
    return sketch(
        fmt::format("fp16[1, 2, {}] x", length),
        fmt::format("fp16[1, 2, {}] y = conv(x = x, weight = fp16[2, 2, 6](?), strides: [6]);",
                    length / 6));
  };
  EXPECT_TRUE(finds("slow-compile", conv(18000), "18000 samples"));
  EXPECT_TRUE(spares("slow-compile", conv(6000)));
}

TEST(WeightsSize, CountsAllProgramsOnTheFirstGeneration) {
  Model model = with_weights(30000);
  model.programs.resize(3, Program(model.programs[0]));
  EXPECT_TRUE(spares("weights-size", model, on("m1")));
  model.programs.resize(4, Program(model.programs[0]));
  EXPECT_TRUE(finds("weights-size", model, "Its 4 programs have 3.93 GB", on("m1")));
  EXPECT_TRUE(spares("weights-size", model, on("m4")));
}

}  // namespace
}  // namespace aneroid
