#include "rules/harness.h"

namespace aneroid {
namespace {

TEST(FusedAttention, DependsOnTheRelease) {
  const Model model =
      sketch("fp16[1, 4, 8] x",
             "fp16[1, 4, 8] y = scaled_dot_product_attention(query = x, key = x, value = x);");
  EXPECT_TRUE(finds("fused-attention", model, "iOS 26"));
  EXPECT_TRUE(finds("fused-attention", model, "iOS 26", {.os = 27}));
  EXPECT_TRUE(spares("fused-attention", model, {.os = 18}));
}

TEST(PowBaseTwo, SparesOtherBasesAndSquares) {
  EXPECT_TRUE(
      finds("pow-base-two", sketch("fp16[4] x", "fp16[4] y = pow(x: 2.0, y = x);"), "squared"));
  EXPECT_TRUE(spares("pow-base-two", sketch("fp16[4] x", "fp16[4] y = pow(x: 3.0, y = x);")));
  EXPECT_TRUE(spares("pow-base-two", sketch("fp16[4] x", "fp16[4] y = pow(x = x, y: 2.0);")));
}

TEST(ConvCorner, SparesASquareKernel) {
  const auto conv = [](int width) {
    return sketch("fp16[1, 2, 5, 5] x", fmt::format(R"(
      fp16[1, 2, 3, 3] y = conv(x = x, weight = fp16[2, 2, 3, {}](?), strides: [2, 2],
          pad_type: 'custom', pad: [1, 1, 1, 1]);)",
                                                    width));
  };
  EXPECT_TRUE(finds("conv-corner", conv(2), "3x2"));
  EXPECT_TRUE(spares("conv-corner", conv(3)));
}

TEST(GpuAttention, NeedsTheGpu) {
  const auto attention = [](int batch) {
    return sketch(fmt::format("fp32[{}, 4, 49, 32] x", batch), fmt::format(R"(
      fp32[{0}, 4, 49, 49] s = matmul(x = x, y = x, transpose_y: true);
      fp32[{0}, 4, 49, 49] b = add(x = s, y = fp32[4, 49, 49](?));
      fp32[{0}, 4, 49, 49] y = softmax(x = b);)",
                                                                           batch));
  };
  const TargetOptions all{.units = ComputeUnits::All};
  EXPECT_TRUE(finds("gpu-attention", attention(864), "wrong on the GPU", all));
  EXPECT_TRUE(spares("gpu-attention", attention(768), all));
  EXPECT_TRUE(spares("gpu-attention", attention(864)));
  const Model transposed = sketch(
      "fp16[8, 8] x",
      "fp16[8, 8] p = softmax(x = x); fp16[8, 8] y = matmul(x = x, y = p, transpose_y: true);");
  EXPECT_TRUE(finds("gpu-attention", transposed, "transposed", all));
}

TEST(PadMode, AllowsTheLastTwoAxesAndConstants) {
  const auto pad = [](std::string_view mode, int depth) {
    return sketch(
        "fp16[4, 4, 4] x",
        fmt::format("fp16[{0}, 6, 6] y = pad(x = x, mode: '{1}', pad: [0, {2}, 1, 1, 1, 1]);",
                    4 + depth, mode, depth));
  };
  EXPECT_TRUE(finds("pad-mode", pad("reflect", 1), "`reflect`"));
  EXPECT_TRUE(finds("pad-mode", pad("replicate", 1), "`replicate`"));
  EXPECT_TRUE(spares("pad-mode", pad("reflect", 0)));
  EXPECT_TRUE(spares("pad-mode", pad("constant", 1)));
}

TEST(IntegerLinear, SparesMatmul) {
  EXPECT_TRUE(finds(
      "integer-linear",
      sketch("int32[8, 8] x", "int32[8, 8] y = linear(x = x, weight = int32[8, 8](?));"), "load"));
  EXPECT_TRUE(
      spares("integer-linear", sketch("int32[8, 8] x", "int32[8, 8] y = matmul(x = x, y = x);")));
}

TEST(BatchNormRank, SparesRankFour) {
  const auto norm = [](std::string_view sizes) {
    return sketch(
        fmt::format("fp16[1, 3, {}] x", sizes),
        fmt::format(
            "fp16[1, 3, {}] y = batch_norm(x = x, mean = fp16[3](?), variance = fp16[3](?));",
            sizes));
  };
  EXPECT_TRUE(finds("batch-norm-rank", norm("4, 4, 4"), "rank 5"));
  EXPECT_TRUE(spares("batch-norm-rank", norm("16, 4")));
}

TEST(StridedDilatedConv, NeedsBoth) {
  const auto conv = [](int dilation) {
    return sketch("fp16[2, 16, 11] x", fmt::format(R"(
      fp16[2, 4, 1] y = conv(x = x, weight = fp16[4, 16, 6](?), strides: [8], dilations: [{}]);)",
                                                   dilation));
  };
  EXPECT_TRUE(finds("strided-dilated-conv", conv(2), "strides [8] and dilations [2]"));
  EXPECT_TRUE(spares("strided-dilated-conv", conv(1)));
}

TEST(ScaledPalette, SparesAPaletteOfIntegers) {
  const auto layer = [](std::string_view dtype) {
    return sketch("fp16[1, 32] x", fmt::format(R"(
      {0}[32, 32] codes = constexpr_lut_to_dense(indices = uint4[32, 32](?),
          lut = {0}[1, 1, 16, 1](?));
      fp16[32, 32] w = constexpr_blockwise_shift_scale(data = codes, scale = fp16[32, 1](?));
      fp16[1, 32] y = linear(x = x, weight = w);)",
                                               dtype));
  };
  EXPECT_TRUE(finds("scaled-palette", layer("fp16"), "abort"));
  EXPECT_TRUE(spares("scaled-palette", layer("int8")));
}

TEST(BoolTile, SparesFloats) {
  EXPECT_TRUE(
      finds("bool-tile", sketch("bool[2] x", "bool[4] y = tile(x = x, reps: [2]);"), "booleans"));
  EXPECT_TRUE(spares("bool-tile", sketch("fp16[2] x", "fp16[4] y = tile(x = x, reps: [2]);")));
}

TEST(RuntimeWeights, SparesABatchOfOne) {
  const auto conv = [](int batch) {
    return sketch(fmt::format("fp16[{}, 4, 8, 8] x, fp16[4, 4, 1, 1] w", batch),
                  fmt::format("fp16[{}, 4, 8, 8] y = conv(x = x, weight = w);", batch));
  };
  EXPECT_TRUE(finds("runtime-weights", conv(2), "batch of 2"));
  EXPECT_TRUE(spares("runtime-weights", conv(1)));
}

TEST(FlexiblePooling, NeedsARange) {
  Model model = sketch("fp16[1, ?, 8] x, fp16[1, ?, 1] mask", R"(
    fp16[1, ?, 8] m = mul(x = x, y = mask);
    fp16[1, 8] y = reduce_sum(x = m, axes: [1], keep_dims: false);)");
  Feature& input = model.programs[0].function().signature.inputs[0];
  input.ranges = {};
  model.programs[0].function().signature.inputs[1].ranges = {};
  EXPECT_TRUE(spares("flexible-pooling", model));
  input.ranges = {{1, 1}, {1, 382}, {8, 8}};
  EXPECT_TRUE(finds("flexible-pooling", model, "crash"));
  EXPECT_TRUE(spares("flexible-pooling", model, {.units = kCpuOnly}));
}

Model deconv(std::string_view dtype, int stride, int crop) {
  return sketch(fmt::format("{}[1, 2, 4] x", dtype),
                fmt::format("{0}[1, 2, {1}] y = conv_transpose(x = x, weight = {0}[2, 2, 3](?), "
                            "strides: [{2}], pad_type: 'custom', pad: [1, {3}]);",
                            dtype, 3 * stride + 2 - crop, stride, crop));
}

TEST(DeconvStride, SparesFp16AndSmallerStrides) {
  EXPECT_TRUE(finds("deconv-stride", deconv("fp32", 16, 1), "[16]"));
  EXPECT_TRUE(spares("deconv-stride", deconv("fp32", 8, 1)));
  EXPECT_TRUE(spares("deconv-stride", deconv("fp16", 16, 1)));
}

TEST(DeconvCrop, SparesAnEvenCrop) {
  EXPECT_TRUE(finds("deconv-crop", deconv("fp16", 2, 0), "[1, 0]"));
  EXPECT_TRUE(spares("deconv-crop", deconv("fp16", 2, 1)));
}

TEST(ComputedRange, SparesARangeFromZero) {
  const auto joined = [](std::string_view start) {
    return sketch("int32 a, int32 b", fmt::format(R"(
      int32[?] r = range_1d({}, end = b, step: 1);
      int32[?] y = concat(values = (r, r), axis: 0);)",
                                                  start));
  };
  EXPECT_TRUE(finds("computed-range", joined("start = a"), "roll"));
  EXPECT_TRUE(spares("computed-range", joined("start: 0")));
}

}  // namespace
}  // namespace aneroid
