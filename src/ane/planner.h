#pragma once

#include <vector>

#include "analysis/graph.h"

namespace aneroid {

/// What Core ML's planner believes that an op costs. These decide placement and are not times: they
/// can be wrong a hundredfold. See latency.h for times.
struct PlannerCost {
  double ane_ms = 0;
  double cpu_ms = 0;
};

/// The planner's estimate for `op`, with that for decoding its weights.
PlannerCost planner_cost(const Graph& graph, const Op& op);

/// For ops in program order, whether the cheapest path puts each on the Neural Engine. Only those
/// that are `eligible` can go there.
std::vector<bool> cheapest_path(const std::vector<PlannerCost>& costs,
                                const std::vector<bool>& eligible);

}  // namespace aneroid
