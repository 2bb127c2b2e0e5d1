#include "ane/forecast.h"

#include <gmock/gmock.h>

#include <random>

#include "ane/planner.h"
#include "ane/sketch.h"

namespace aneroid {
namespace {

Forecast on(const Model& model, std::string_view chip,
            ComputeUnits units = ComputeUnits::CpuAndNe) {
  return forecast(model.programs[0].function(), {.chip = &chip_named(chip), .units = units});
}

/// 3x3 convolutions from `v0`, and then `tail`.
Model convolutions(int count, int channels, int size, std::string_view tail = "") {
  const std::string type = fmt::format("fp16[1, {0}, {1}, {1}]", channels, size);
  std::string body;
  for (int i = 1; i <= count; ++i) {
    body += fmt::format(
        "{0} v{1} = conv(x = v{2}, weight = fp16[{3}, {3}, 3, 3](?), pad_type: 'same');", type, i,
        i - 1, channels);
  }
  return sketch(type + " v0", body + std::string(tail), fmt::format("v{}", count));
}

/// What the planner charges for a path, by its published rule.
double price(const std::vector<PlannerCost>& costs, const std::vector<bool>& path) {
  double ms = path.back() ? 0.125 : 0;
  for (size_t i = 0; i < path.size(); ++i) {
    ms += path[i] ? costs[i].ane_ms : costs[i].cpu_ms;
    ms += path[i] && (i == 0 || !path[i - 1]) ? 0.125 : 0;
    ms += i > 0 && path[i] != path[i - 1] ? 0.125 : 0;
  }
  return ms;
}

TEST(Planner, NoPathIsCheaperThanTheOneItFinds) {
  constexpr int kOps = 8;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> ms(0, 0.5);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<PlannerCost> costs(kOps);
    std::vector<bool> eligible(kOps);
    for (int i = 0; i < kOps; ++i) {
      costs[i] = {ms(random) / 2, ms(random)};
      eligible[i] = random() % 5 != 0;
    }
    double least = 1e9;
    for (int bits = 0; bits < 1 << kOps; ++bits) {
      std::vector<bool> path(kOps);
      for (int i = 0; i < kOps; ++i) {
        path[i] = eligible[i] && (bits >> i & 1) != 0;
      }
      least = std::min(least, price(costs, path));
    }
    EXPECT_NEAR(price(costs, cheapest_path(costs, eligible)), least, 1e-6);
  }
}

TEST(Planner, PricesAConvolutionAsCoreMlDid) {
  const Model model = convolutions(1, 64, 32);
  const Function& function = model.programs[0].function();
  const PlannerCost cost = planner_cost(Graph(function), function.body.ops[0]);
  EXPECT_NEAR(cost.ane_ms, 0.00467, 0.00001);
  EXPECT_NEAR(cost.cpu_ms, 0.10006, 0.00001);
}

TEST(Forecast, OneSmallConvolutionStaysOnTheCpuAndFourDoNot) {
  EXPECT_EQ(on(convolutions(1, 64, 32), "m4").ops[0].placement, Placement::TooSmall);
  EXPECT_EQ(on(convolutions(4, 64, 32), "m4").ops[0].unit, Unit::Ane);
}

TEST(Forecast, TellsDraggedFromUnsupported) {
  const Model model =
      convolutions(4, 64, 32,
                   "fp16[1, 64, 32, 32] t = tan(x = v4); fp16[1, 64, 32, 32] s = sigmoid(x = t); "
                   "fp16[1, 64, 32, 32] c = conv(x = s, weight = fp16[64, 64, 1, 1](?));");
  const Forecast result = on(model, "m4");
  EXPECT_EQ(result.ops[4].placement, Placement::Unsupported);
  EXPECT_EQ(result.ops[6].reason, "dragged along by op 4 (tan)");
  ASSERT_EQ(result.segments.size(), 2U);
  EXPECT_EQ(result.segments[1].first, 4);
  EXPECT_DOUBLE_EQ(result.ms, result.segments[0].ms + result.segments[1].ms);
}

TEST(Forecast, AnOpGoesWithItsReadersFromRelease26) {
  const std::string_view type = "fp16[1, 64, 32, 32]";
  const Model model = sketch(fmt::format("{} x", type), fmt::format(R"(
    {0} t = tan(x = x);  {0} s = sigmoid(x = x);  {0} u = tan(x = t);  {0} v0 = add(x = u, y = s);
    {0} v1 = conv(x = v0, weight = fp16[64, 64, 9, 9](?), pad_type: 'same');
    {0} y = conv(x = v1, weight = fp16[64, 64, 9, 9](?), pad_type: 'same');)",
                                                                    type));
  const auto unit_on = [&](int os) {
    const Forecast result =
        forecast(model.programs[0].function(), {.chip = &chip_named("m4"), .os = os});
    EXPECT_EQ(result.segments.size(), 2U);
    return result.ops[1].unit;
  };
  EXPECT_EQ(unit_on(18), Unit::Cpu);
  EXPECT_EQ(unit_on(26), Unit::Ane);
}

TEST(Forecast, SaysThatTheGpuIsNotModelled) {
  EXPECT_THAT(on(convolutions(4, 64, 32), "m4", ComputeUnits::All).caveats,
              testing::Contains(testing::HasSubstr("GPU placement is not modelled")));
}

TEST(Forecast, RangeHoldsPublishedTimes) {
  // From 751K/Apple-Neural-Engine-Microarchitecture-Study-M6.
  const Model model = convolutions(8, 256, 64);
  for (const auto& [units, ms] :
       {std::pair{ComputeUnits::CpuAndNe, 2.48}, {ComputeUnits::CpuOnly, 9.91}}) {
    const Forecast result = on(model, "m4", units);
    EXPECT_LT(result.ms_low, ms);
    EXPECT_GT(result.ms_high, ms);
    EXPECT_NEAR(result.weight_bytes, 9437184, 1000);
  }
}

TEST(Forecast, FollowsTheDefaultShapeThroughArithmeticOnShapes) {
  Model model = sketch("fp16[?, 8] x", R"(
    int32[2] sizes = shape(x = x);
    int32[2] doubled = mul(x = sizes, y: [2, 1]);
    fp16[?, ?] f = fill(shape = doubled, value: 1.0);
    fp16[?, ?] y = relu(x = f);)");
  Function& function = model.programs[0].function();
  function.signature.inputs[0].shape = {5, 8};
  const Graph graph(function);
  EXPECT_EQ(graph.shape(function.body.outputs[0]), (Shape{10, 8}));
  EXPECT_FALSE(graph.is_data_dependent(function.body.outputs[0]));
}

TEST(Forecast, TimesHaveTwoFigures) {
  EXPECT_EQ(format_ms(263.06), "260 ms");
  EXPECT_EQ(format_ms(8.449), "8.4 ms");
  EXPECT_EQ(format_ms(0.314), "0.31 ms");
  EXPECT_EQ(format_ms(0), "<0.01 ms");
  EXPECT_EQ(roughly(0), "under 0.01 ms");
}

TEST(Forecast, AShapeThatCannotBeWorkedOutDoesNotDependOnTheData) {
  Model model = sketch("fp16[1, 3, ?, ?] x, int32[1] n", R"(
    fp16[1, 8, ?, ?] y = conv(x = x, weight = fp16[8, 3, 5, 5](?));
    int32[4] sizes = shape(x = y);
    fp16[?, ?, ?, ?] like = fill(shape = sizes, value: 1.0);
    fp16[?] counted = fill(shape = n, value: 1.0);
    fp16[?] after = relu(x = counted);)",
                       "y, like, after");
  Function& function = model.programs[0].function();
  function.signature.inputs[0].shape = {1, 3, 1, 1};
  const Graph graph(function);
  EXPECT_FALSE(graph.is_data_dependent(function.body.outputs[0]));
  EXPECT_FALSE(graph.is_data_dependent(function.body.outputs[1]));
  EXPECT_TRUE(graph.is_data_dependent(function.body.outputs[2]));
}

TEST(Forecast, ChargesTheCpuForHandingOverInputs) {
  const Model model = sketch("fp16[1, 256, 128, 128] x, int32[1] n", R"(
    int32[1] next = add(x = n, y: 1);
    fp16[1, 256, 128, 128] y = conv(x = x, weight = fp16[256, 256, 3, 3](?), pad_type: 'same');)");
  const Forecast result = on(model, "a16");
  ASSERT_EQ(result.segments.size(), 2U);
  EXPECT_GT(result.segments[0].overhead_ms, 0.3);
  EXPECT_EQ(result.segments[1].overhead_ms, chip_named("a16").dispatch_ms);
}

}  // namespace
}  // namespace aneroid
