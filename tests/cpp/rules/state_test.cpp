#include "rules/harness.h"

namespace aneroid {
namespace {

Model accumulator(int width, std::string_view output = "y", std::string_view dtype = "fp16") {
  return sketch(fmt::format("{1}[2, {0}] x, state<{1}[2, {0}]> total", width, dtype),
                fmt::format(R"(
    {1}[2, {0}] old = read_state(input = total);
    {1}[2, {0}] sum = add(x = old, y = x);
    write_state(input = total, data = sum);
    {1}[2, {0}] y = relu(x = sum);)",
                            width, dtype),
                output);
}

TEST(NarrowState, FollowsTheReportedWidths) {
  for (const int width : {2, 3, 4, 16, 270}) {
    EXPECT_TRUE(finds("narrow-state", accumulator(width), fmt::format("{} wide", width)));
  }
  EXPECT_TRUE(spares("narrow-state", accumulator(256)));
  EXPECT_TRUE(spares("narrow-state", accumulator(2), {.units = ComputeUnits::CpuAndGpu}));
}

TEST(StateDtype, TakesOnlyFp16) {
  EXPECT_TRUE(finds("state-dtype", accumulator(32, "y", "fp32"), "fp32"));
  EXPECT_TRUE(spares("state-dtype", accumulator(32)));
}

TEST(StateReturned, SparesADerivedValue) {
  EXPECT_TRUE(finds("state-returned", accumulator(32, "sum"), "`sum`"));
  EXPECT_TRUE(spares("state-returned", accumulator(32)));
}

TEST(UnsharedState, NeedsTwoDelegates) {
  const Type type{DType::F16, {2, 32}};
  const Model one = hosted(accumulator(32), {type}, {type}, "prefill");
  EXPECT_TRUE(spares("unshared-state", one));
  EXPECT_TRUE(finds("unshared-state", hosted(one, {type}, {type}, "decode"),
                    "for `prefill` and again for `decode`"));
}

Model cache_update(int rows) {
  return sketch(fmt::format("fp16[{}, 64] x, state<fp16[1024, 64]> cache", rows),
                fmt::format(R"(
    fp16[1024, 64] old = read_state(input = cache);
    fp16[1024, 64] now = slice_update(x = old, update = x, begin: [0, 0], end: [{}, 64]);
    write_state(input = cache, data = now);
    fp16[1024, 64] y = read_state(input = cache);)",
                            rows));
}

TEST(StateUpdate, CountsRows) {
  EXPECT_TRUE(finds("state-update", cache_update(128), "128 rows"));
  EXPECT_TRUE(spares("state-update", cache_update(32)));
}

TEST(StateUpdate, WarnsOfAMultifunctionPrefillOnPhones) {
  Model model = cache_update(8);
  model.programs[0].functions.push_back(cache_update(1).programs[0].function());
  model.programs[0].functions[1].name = "decode";
  EXPECT_TRUE(finds("state-update", model, "multifunction"));
  EXPECT_TRUE(spares("state-update", model, on("m4")));
}

Model stacked(std::string_view layers, std::string_view last = "softmax") {
  return sketch("fp16[2, 1, 2, 8, 4] cache",
                fmt::format("{} fp16[1, 1, 2, 8, 4] y = {}(x = b);", layers, last));
}

constexpr std::string_view kSlices = R"(
  fp16[1, 2, 8, 4] a = gather(x = cache, indices: 0, axis: 0);
  fp16[1, 1, 2, 8, 4] b = slice_by_size(x = cache, begin: [-1, 0, 0, 0, 0], size: [1, 1, 2, 8, 4]);)";

TEST(StackedCache, FindsEachWayToTakeALayer) {
  constexpr std::string_view kSplit =
      "fp16[1, 1, 2, 8, 4] a, fp16[1, 1, 2, 8, 4] b = split(x = cache, num_splits: 2, axis: 0);";
  for (const std::string_view layers : {kSlices, kSplit}) {
    const Model model = stacked(layers);
    EXPECT_TRUE(finds("stacked-cache", model, "2 layers"));
    EXPECT_TRUE(finds("stacked-cache", model, "`cache`"));
  }
}

TEST(StackedCache, SparesFramesThatNothingAttendsTo) {
  EXPECT_TRUE(spares("stacked-cache", stacked(kSlices, "relu")));
}

TEST(ConstantState, SparesAComputedValue) {
  EXPECT_TRUE(finds("constant-state", sketch("state<fp16[1, 32]> total", R"(
    fp16[1, 32] y = read_state(input = total);
    write_state(input = total, data = fp16[1, 32](?));)"),
                    "`total`"));
  EXPECT_TRUE(spares("constant-state", accumulator(32)));
}

TEST(NeedsSdk, ConcernsExecuTorchAlone) {
  const Type type{DType::F16, {2, 32}};
  EXPECT_TRUE(finds("needs-sdk", hosted(accumulator(32), {type}, {type}), "Xcode 16"));
  EXPECT_TRUE(spares("needs-sdk", accumulator(32)));
}

}  // namespace
}  // namespace aneroid
