#include "ane/planner.h"

#include <algorithm>
#include <limits>

#include "analysis/layers.h"

// The rates and charges are read from the planner's dumps on an M4 under macOS 27, published in
// 751K/Apple-Neural-Engine-Microarchitecture-Study-M6. The planner picks a rate with decision
// trees that are not public, so the thresholds between rates are estimates.

namespace aneroid {
namespace {

/// Billions of units of work per second.
struct Rates {
  double ane;
  double cpu;
};

constexpr Rates kBytes = {73.014, 60.845};
constexpr double kCpuFlops = 754.54;

/// Charged for each launch of the Neural Engine, each change of unit, and ending on the engine.
constexpr double kChargeMs = 0.125;

PlannerCost priced(double work, Rates rates) {
  return {work / rates.ane * 1e-6, work / rates.cpu * 1e-6};
}

/// The planner sees only the first member of a variadic argument, and the first result.
double traffic(const Graph& graph, const Op& op) {
  double bytes = op.outputs.empty() ? 0 : graph.bytes(op.outputs[0]);
  for (const Argument& argument : op.inputs) {
    bytes += argument.values.empty() ? 0 : graph.bytes(argument.values[0]);
  }
  return bytes;
}

PlannerCost priced_by_traffic(const Graph& graph, const Op& op, double flops = 0) {
  PlannerCost cost = priced(traffic(graph, op), kBytes);
  cost.cpu_ms = std::max(cost.cpu_ms, flops / kCpuFlops * 1e-6);
  return cost;
}

PlannerCost conv_cost(const Graph& graph, const Op& op, double results) {
  const double dilation = std::max(Graph::product(graph.integers(op, "dilations")), 1.0);
  const double work = 2 * results * graph.contraction(op) / dilation;
  const double intensity = work / std::max(traffic(graph, op), 1.0);
  if (intensity < 11) {
    return priced(work, {471.18, 27.085});
  }
  return priced(work, intensity < 62 ? Rates{7160.8, 388.06} : Rates{16151.7, 754.49});
}

PlannerCost linear_cost(const Graph& graph, const Op& op, double results) {
  const double inputs = graph.contraction(op);
  const double outputs = std::max<int64_t>(Graph::from_end(graph.result_shape(op), 1), 1);
  const double rows = results / outputs;
  // The planner squares the inputs where inputs times outputs would be right.
  const double work = 2 * rows * inputs * inputs + outputs;
  if (rows < 32) {
    return priced(work, {106.97, 68.871});
  }
  return priced(work, results < 49152 ? Rates{580.45, 22.544} : Rates{5290.8, 167.76});
}

PlannerCost own_cost(const Graph& graph, const Op& op) {
  const double results = Graph::product(graph.result_shape(op));
  const auto elements = [&](std::string_view name) {
    return Graph::product(graph.shape(op, name));
  };
  if (op.type == "conv") {
    return conv_cost(graph, op, results);
  }
  if (op.type == "linear") {
    return linear_cost(graph, op, results);
  }
  if (op.type == "conv_transpose") {
    const bool is_2d = graph.result_shape(op).size() == 4;
    return priced(2 * results * graph.contraction(op),
                  is_2d ? Rates{15205, 63.143} : Rates{37832, 211.66});
  }
  if (op.type == "matmul") {
    return priced_by_traffic(graph, op, 2 * results * graph.contraction(op));
  }
  if (is_one_of(op, {"add", "sub", "mul"})) {
    return priced(elements("x") + elements("y"),
                  op.type == "mul" ? Rates{21.5, 5.7511} : Rates{17.990, 10.561});
  }
  if (is_one_of(op, {"layer_norm", "batch_norm"}) && !op.outputs.empty()) {
    return priced(2 * graph.bytes(op.outputs[0]), kBytes);
  }
  if (op.type == "relu") {
    return priced(results, {25, 25});
  }
  if (op.type == "concat") {
    return priced(results, {50, 5.7511});
  }
  if (op.type == "gather") {
    return {priced_by_traffic(graph, op).ane_ms,
            priced(elements("x") + elements("indices"), {1, 11.502}).cpu_ms};
  }
  if (op.type == "transpose") {
    const bool moves_batch = graph.integer(op, "perm", 0) != 0;
    return priced(traffic(graph, op), moves_batch ? Rates{45.713, 3.7509} : Rates{68.875, 87.486});
  }
  if (op.type == "upsample_bilinear") {
    return priced(results, {79.314, 0.52467});
  }
  if (is_one_of(op, {"avg_pool", "max_pool"})) {
    return priced_by_traffic(graph, op,
                             results * Graph::product(graph.integers(op, "kernel_sizes")));
  }
  return priced_by_traffic(graph, op, op.type == "gelu" ? 78 * results : 0);
}

}  // namespace

PlannerCost planner_cost(const Graph& graph, const Op& op) {
  PlannerCost cost = own_cost(graph, op);
  // Pricing the decoder like any other op explains why int8 layers move to the Neural Engine at a
  // smaller size than fp16 ones (chrishayuk/larql).
  const std::optional<ValueId> weight = weight_of(graph, op);
  const Op* decoder = weight ? graph.uses.producer(*weight) : nullptr;
  if (decoder != nullptr && decoder->type != "const" && graph.uses.users(*weight)[0] == &op) {
    const PlannerCost decoding =
        priced(stored_bytes(graph, *weight) + graph.bytes(*weight), kBytes);
    cost.ane_ms += decoding.ane_ms;
    cost.cpu_ms += decoding.cpu_ms;
  }
  return cost;
}

std::vector<bool> cheapest_path(const std::vector<PlannerCost>& costs,
                                const std::vector<bool>& eligible) {
  // Core ML breaks ties either way, and two times in three for the Neural Engine.
  constexpr double kTieMs = 1e-9;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const size_t count = costs.size();
  // Whether the best path that has op i on the Neural Engine, or on the CPU, switches just before.
  std::vector<bool> enters(count);
  std::vector<bool> leaves(count);
  double on_ane = kNever;
  double on_cpu = 0;
  for (size_t i = 0; i < count; ++i) {
    const double entering = on_cpu + (i == 0 ? 1 : 2) * kChargeMs;
    const double leaving = on_ane + kChargeMs;
    enters[i] = entering < on_ane - kTieMs;
    leaves[i] = leaving < on_cpu + kTieMs;
    on_ane = eligible[i] ? std::min(entering, on_ane) + costs[i].ane_ms : kNever;
    on_cpu = std::min(leaving, on_cpu) + costs[i].cpu_ms;
  }
  std::vector<bool> path(count);
  bool is_on_ane = on_ane + kChargeMs < on_cpu + kTieMs;
  for (size_t i = count; i-- > 0;) {
    path[i] = is_on_ane;
    is_on_ane = is_on_ane ? !enters[i] : leaves[i];
  }
  return path;
}

}  // namespace aneroid
