#include "rules/harness.h"

namespace aneroid {
namespace {

Model band(std::string_view name, std::string_view then = "fp16[5, 5] y = relu(x = {});") {
  return sketch("fp16[5, 5] x",
                fmt::format("fp16[5, 5] {} = band_part(x = x, lower: 0, upper: 0); {}", name,
                            fmt::format(fmt::runtime(then), name)));
}

TEST(DiagonalAsMask, TellsTheLoweringFromARealMask) {
  EXPECT_EQ(
      findings("diagonal-as-mask", band("aten_diagonal_copy_default_1_cast_fp16")).at(0).severity,
      Severity::Error);
  EXPECT_EQ(findings("diagonal-as-mask", band("diagonal")).at(0).severity, Severity::Warning);
  EXPECT_TRUE(spares("diagonal-as-mask", band("band_part_0")));
  EXPECT_TRUE(spares("diagonal-as-mask", band("diagonal_mask")));
}

TEST(DiagonalAsMask, SparesATraceButNotAMean) {
  EXPECT_TRUE(spares("diagonal-as-mask",
                     band("aten_diagonal_copy", "fp16 y = reduce_sum(x = {}, keep_dims: false);")));
  EXPECT_TRUE(finds("diagonal-as-mask",
                    band("aten_diagonal_copy", "fp16 y = reduce_mean(x = {}, keep_dims: false);"),
                    "[5, 5]"));
}

TEST(DiagonalAsMask, IsKnownByTheShapeThatTheMethodExpects) {
  const Model model = band("anything", "fp32[5, 5] y = cast(x = {}, dtype: 'fp32');");
  EXPECT_TRUE(finds("diagonal-as-mask", hosted(model, {{DType::F32, {5, 5}}}, {{DType::F32, {5}}}),
                    "stands for"));
}

TEST(AvgPoolOverhang, NeedsAWindowPastTheEdge) {
  const auto pool = [](int size, bool excludes) {
    return sketch(fmt::format("fp16[1, 1, {0}, {0}] x", size), fmt::format(R"(
      fp16[1, 1, 2, 2] y = avg_pool(x = x, kernel_sizes: [2, 2], strides: [2, 2],
          pad_type: 'custom', pad: [0, 0, 0, 0], ceil_mode: true,
          exclude_padding_from_average: {});)",
                                                                           excludes));
  };
  EXPECT_TRUE(finds("avg-pool-overhang", pool(3, false), "overhangs"));
  EXPECT_TRUE(spares("avg-pool-overhang", pool(4, false)));
  EXPECT_TRUE(spares("avg-pool-overhang", pool(3, true)));
}

TEST(BiasAxis, NeedsTheAdditionsNameAndASquare) {
  const auto fused = [](std::string_view name, int columns) {
    return sketch(fmt::format("fp16[3, {}] x", columns),
                  fmt::format(R"(
      fp16[{1}, 3] t = transpose(x = x, perm: [1, 0]);
      fp16[{1}, 3] l = linear(x = t, weight = fp16[3, 3](?), bias = fp16[3](?));
      fp16[3, {1}] {0} = transpose(x = l, perm: [1, 0]);)",
                              name, columns),
                  name);
  };
  EXPECT_TRUE(finds("bias-axis", fused("aten_add_tensor", 3), "columns"));
  EXPECT_TRUE(spares("bias-axis", fused("aten_add_tensor", 4)));
  EXPECT_TRUE(spares("bias-axis", fused("padded", 3)));
}

TEST(TriangleSubtraction, NeedsTheSameMatrix) {
  EXPECT_TRUE(
      finds("triangle-subtraction", band("b", "fp16[5, 5] y = sub(x = x, y = {});"), "NaN"));
  EXPECT_TRUE(spares("triangle-subtraction", band("b", "fp16[5, 5] y = sub(x: 1.0, y = {});")));
}

TEST(ReciprocalEpsilon, KnowsTheDefault) {
  EXPECT_TRUE(finds("reciprocal-epsilon",
                    sketch("fp16[4] x", "fp16[4] y = inverse(x = x, epsilon: 0.0001);"), "0.0001"));
  EXPECT_TRUE(spares("reciprocal-epsilon",
                     sketch("fp16[4] x", "fp16[4] y = inverse(x = x, epsilon: 0.0);")));
}

TEST(RmsNormRescale, SparesAMaximumWithAFloor) {
  const auto norm = [](std::string_view divisor) {
    return sketch("fp16[2, 8] x", fmt::format(R"(
      fp16[2, 8] a = abs(x = x);
      fp16[2, 1] most = reduce_max(x = a, axes: [-1], keep_dims: true);
      fp16[2, 1] floored = maximum(x = most, y: 1.0);
      fp16[2, 8] scaled = real_div(x = x, y = {});
      fp16[2, 8] y = square(x = scaled);)",
                                              divisor));
  };
  EXPECT_TRUE(finds("rms-norm-rescale", norm("most"), "NaN"));
  EXPECT_TRUE(spares("rms-norm-rescale", norm("floored")));
}

TEST(NarrowedIndices, ComparesTheTableWithTheDtype) {
  const auto lookup = [](std::string_view dtype, int rows) {
    return sketch("int32[2] x", fmt::format(R"(
      {0}[2] i = cast(x = x, dtype: '{0}');
      fp16[2, 8] y = gather(x = fp16[{1}, 8](?), indices = i, axis: 0);)",
                                            dtype, rows));
  };
  EXPECT_TRUE(finds("narrowed-indices", lookup("int16", 32769), "from 32768"));
  EXPECT_TRUE(finds("narrowed-indices", lookup("uint16", 128256), "from 65536"));
  EXPECT_TRUE(spares("narrowed-indices", lookup("int16", 32768)));
  EXPECT_TRUE(spares("narrowed-indices", lookup("uint16", 65536)));
  EXPECT_TRUE(spares("narrowed-indices", lookup("int32", 128256)));
}

TEST(NarrowedData, FindsTheCastBeforeAGather) {
  const auto gather = [](std::string_view dtype) {
    return sketch("int32[3] x", fmt::format(R"(
      {0}[3] d = cast(x = x, dtype: '{0}');
      {0}[2] y = gather(x = d, indices: [0, 2], axis: 0);)",
                                            dtype));
  };
  EXPECT_TRUE(finds("narrowed-data", gather("int16"), "wrap"));
  EXPECT_TRUE(spares("narrowed-data", gather("fp32")));
}

TEST(IntegerViaFp16, NeedsARoundTrip) {
  const auto scaled = [](std::string_view dtype) {
    return sketch(fmt::format("{}[3] x", dtype), R"(
      fp16[3] h = cast(x = x, dtype: 'fp16');
      fp16[3] m = mul(x = h, y: 1.5);
      int32[3] y = cast(x = m, dtype: 'int32');)");
  };
  EXPECT_TRUE(finds("integer-via-fp16", scaled("int32"), "2048"));
  EXPECT_TRUE(spares("integer-via-fp16", scaled("fp32")));
}

TEST(QuantizedTable, SparesAnEmbedding) {
  const auto lookup = [](std::string_view name) {
    return sketch("int32[1] x", fmt::format(R"(
      fp16[64, 16] {0} = constexpr_blockwise_shift_scale(data = int4[64, 16](?),
          scale = fp16[64, 1](?));
      fp16[1, 16] y = gather(x = {0}, indices = x, axis: 0);)",
                                            name));
  };
  EXPECT_TRUE(finds("quantized-table", lookup("b_rope_freqs_cos"), "4 bits"));
  EXPECT_TRUE(spares("quantized-table", lookup("p_tok_embeddings")));
}

TEST(NarrowedData, IsANoteForAPosition) {
  const auto severity = [](std::string_view returned) {
    const Model model = sketch("int32[1] x", R"(
      uint16[1] narrow = cast(x = x, dtype: 'uint16');
      uint16[] item = squeeze(x = narrow);
      int32[] wide = cast(x = item, dtype: 'int32');
      fp16[] y = gather(x = fp16[9](?), indices = wide);)",
                               returned);
    return findings("narrowed-data", model).at(0).severity;
  };
  EXPECT_EQ(severity("y"), Severity::Note);
  EXPECT_EQ(severity("wide"), Severity::Warning);
}

TEST(NegativeMod, SparesPositiveOperands) {
  EXPECT_TRUE(
      finds("negative-mod", sketch("int32[1] x", "int32[1] y = mod(x: -3, y = x);"), "sign"));
  EXPECT_TRUE(spares("negative-mod", sketch("int32[1] x", "int32[1] y = mod(x: 3, y = x);")));
}

TEST(DroppedAntialias, SparesAnEnlargement) {
  const auto resized = [](int size) {
    return sketch("fp16[1, 1, 8, 8] x",
                  fmt::format("fp16[1, 1, {0}, {0}] bilinear2d_aa = resize_bilinear(x = x, "
                              "target_size_height: {0}, target_size_width: {0});",
                              size),
                  "bilinear2d_aa");
  };
  EXPECT_TRUE(finds("dropped-antialias", resized(2), "without the filter"));
  EXPECT_TRUE(spares("dropped-antialias", resized(16)));
}

}  // namespace
}  // namespace aneroid
