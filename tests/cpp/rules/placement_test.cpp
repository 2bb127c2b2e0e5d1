#include "rules/harness.h"

namespace aneroid {
namespace {

/// `middle`, which may read `a` and `position`, between two convolutions worth the Neural Engine.
Model between_convolutions(std::string_view middle) {
  return sketch("fp16[1, 256, 64, 64] x, int32[1] position", fmt::format(R"(
    fp16[1, 256, 64, 64] a = conv(x = x, weight = fp16[256, 256, 3, 3](?), pad_type: 'same');
    {}
    fp16[1, 256, 64, 64] y = conv(x = a, weight = fp16[256, 256, 3, 3](?), pad_type: 'same');)",
                                                                         middle));
}

Model head(int outputs) {
  return sketch(
      "fp16[1, 2048] x",
      fmt::format("fp16[1, {0}] y = linear(x = x, weight = fp16[{0}, 2048](?));", outputs));
}

TEST(ExtentLimit, GivesTheValueAndTheLimit) {
  EXPECT_TRUE(finds("extent-limit", head(128256),
                    "has 128256 outputs; the Neural Engine takes at most 65536"));
  EXPECT_TRUE(spares("extent-limit", head(65536)));
  EXPECT_TRUE(spares("extent-limit", head(128256), {.units = kCpuOnly}));
}

TEST(RuntimeSlice, IsANoteAtTheStart) {
  constexpr std::string_view kSlice =
      "fp16[4] row = slice_by_size(x = fp16[64](?), begin = position, size: [4]);";
  Model model = between_convolutions(kSlice);
  EXPECT_TRUE(finds("runtime-slice", model, "1 interruption"));
  EXPECT_EQ(findings("runtime-slice", model).at(0).severity, Severity::Warning);
  std::vector<Op>& ops = model.programs[0].function().body.ops;
  std::swap(ops[0], ops[1]);
  EXPECT_EQ(findings("runtime-slice", model).at(0).severity, Severity::Note);
  EXPECT_TRUE(spares("runtime-slice",
                     between_convolutions(
                         "fp16[4] row = slice_by_size(x = fp16[64](?), begin: [3], size: [4]);")));
}

Model compressed(std::string_view decoder) {
  return sketch(
      "fp16[1024, 2048] x",
      fmt::format("fp16[4096, 2048] w = {}; fp16[1024, 4096] y = linear(x = x, weight = w);",
                  decoder));
}

Model scaled(std::string_view scales) {
  return compressed(fmt::format(
      "constexpr_blockwise_shift_scale(data = int4[4096, 2048](?), scale = fp16[{}](?))", scales));
}

Model palettized(std::string_view palettes) {
  return compressed(fmt::format(
      "constexpr_lut_to_dense(indices = uint4[4096, 2048](?), lut = fp16[{}, 16, 1](?))",
      palettes));
}

TEST(BlockScales, SparesScalesPerChannel) {
  EXPECT_TRUE(finds("block-scales", scaled("4096, 64"), "blocks of 32"));
  EXPECT_TRUE(finds("block-scales", palettized("4096, 64"), "blocks of 32"));
  EXPECT_TRUE(spares("block-scales", scaled("4096, 1")));
  EXPECT_TRUE(spares("block-scales", palettized("256, 1")));
}

TEST(SlowPalette, SparesGroupsOfEight) {
  EXPECT_TRUE(finds("slow-palette", palettized("4096, 1"), "every 1 output channel"));
  EXPECT_TRUE(spares("slow-palette", palettized("512, 1")));
}

TEST(Detours, EachObstacleHasItsRule) {
  struct Case {
    std::string_view rule;
    std::string_view op;
    std::string_view words;
  };
  for (const Case& one : {
           Case{"cpu-only-op", "fp16[1, 256, 64, 64] m = cumsum(x = a, axis: 1);", "no cumsum"},
           Case{"int32-ops", "int32[1] m = add(x = position, y: 1);", "int32"},
           Case{"fp32-ops", "fp32[4] m = relu(x = fp32[4](?));", "fp32"},
           Case{"runtime-gather", "fp16[1] m = gather(x = fp16[9](?), indices = position);",
                "indices"},
           Case{"kernel-size",
                "fp16[1, 8, 64, 49] m = conv(x = a, weight = fp16[8, 256, 1, 16](?));", "1x16"},
           Case{"dynamic-shape",
                "fp16[?] f = fill(shape = position, value: 1.0); fp16[?] m = relu(x = f);",
                "run time"},
       }) {
    EXPECT_TRUE(finds(one.rule, between_convolutions(one.op), one.words)) << one.rule;
    EXPECT_TRUE(spares(one.rule, between_convolutions("fp16[1, 256, 64, 64] m = tanh(x = a);")));
  }
}

TEST(Detours, AreNotWorthAFindingInATinyModel) {
  EXPECT_TRUE(spares("cpu-only-op", sketch("fp16[4] x", "fp16[4] y = cumsum(x = x, axis: 0);")));
}

TEST(SlowTopk, CostsMilliseconds) {
  const auto topk = [](std::string_view of, int size) {
    return between_convolutions(
        fmt::format("fp16[1, 256, {1}, 4] v, uint16[1, 256, {1}, 4] i = topk(x = {0}, k: 4, axis: "
                    "3, output_indices_dtype: 'uint16');",
                    of, size));
  };
  EXPECT_TRUE(finds("slow-topk", topk("a", 64), "about 8.4 ms"));
  EXPECT_TRUE(spares("slow-topk", topk("fp16[1, 256, 1, 8](?)", 1)));
}

TEST(WeightStride, FindsTheReportedProjection) {
  EXPECT_TRUE(finds("weight-stride", head(4096), "1 MiB", on("m4")));
  EXPECT_TRUE(spares("weight-stride", head(5000), on("m4")));
  EXPECT_TRUE(spares("weight-stride", head(4096), on("m5pro")));
}

TEST(AwkwardStride, AllowsTwosAndThrees) {
  const auto strided = [](int stride, int size) {
    return between_convolutions(
        fmt::format("fp16[1, 8, {1}, {1}] m = conv(x = a, weight = fp16[8, 256, 1, 1](?), strides: "
                    "[{0}, {0}]);",
                    stride, size));
  };
  EXPECT_TRUE(finds("awkward-stride", strided(5, 13), "[5, 5]"));
  EXPECT_TRUE(spares("awkward-stride", strided(6, 11)));
}

TEST(TiledHeads, NeedsAttention) {
  const auto repeated = [](std::string_view use) {
    return between_convolutions(fmt::format(R"(
      fp16[1, 256, 1, 64, 64] k = expand_dims(x = a, axes: [2]);
      fp16[1, 256, 2, 64, 64] t = tile(x = k, reps: [1, 1, 2, 1, 1]);
      fp16[1, 512, 64, 64] r = reshape(x = t, shape: [1, 512, 64, 64]);
      fp16[1, 512, 64, 64] m = {}(x = r, y = r);)",
                                            use));
  };
  EXPECT_TRUE(finds("tiled-heads", repeated("matmul"), "[1, 256, 2, 64, 64]"));
  EXPECT_TRUE(spares("tiled-heads", repeated("add")));
}

TEST(RuntimeSlice, AnswersForItsIndexArithmeticAndTheShapesThatItLeavesUnknown) {
  constexpr std::string_view kSlice = R"(
    int32[1] end = add(x = position, y: 4);
    fp16[?] row = slice_by_index(x = fp16[64](?), begin = position, end = end);
    fp16[4] fixed = reshape(x = row, shape: [4]);)";
  const Model model = between_convolutions(kSlice);
  EXPECT_TRUE(finds("runtime-slice", model, "2 ops dragged along"));
  EXPECT_TRUE(spares("int32-ops", model));
  EXPECT_TRUE(spares("dynamic-shape", model));
  const std::string shared = std::string(kSlice) + "int32[1] other = mul(x = end, y: 2);";
  EXPECT_TRUE(finds("int32-ops", between_convolutions(shared), "Likewise 1 more op"));
}

TEST(LastAxisTranspose, SparesOtherAxes) {
  const auto transposed = [](std::string_view order) {
    return between_convolutions(fmt::format(
        "fp16[1, 4096, 64, 64] wide = tile(x = a, reps: [1, 16, 1, 1]);"
        "fp16[1, 64, 4096, 64] m = transpose(x = wide, perm: [{}]);"
        "fp16[1, 256, 64, 64] z = conv(x = a, weight = fp16[256, 256, 3, 3](?), pad_type: 'same');",
        order));
  };
  EXPECT_TRUE(finds("last-axis-transpose", transposed("0, 3, 1, 2"), "[1, 4096, 64, 64]"));
  EXPECT_TRUE(spares("last-axis-transpose", transposed("0, 2, 1, 3")));
}

}  // namespace
}  // namespace aneroid
