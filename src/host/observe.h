#pragma once

#include <set>

#include "analysis/ranges.h"
#include "host/runner.h"

namespace aneroid {

/// Runs the model in fp32 and notes how large each value gets.
ModelRanges observe_ranges(const Model& model, const Steps& steps, RunOptions options);

struct Survey {
  std::vector<Outputs> outputs;
  /// A few steps in which every value gets about as large as in all of them: half as large, or
  /// nearly as large if it is anywhere near the engine's limit.
  std::set<int> telling_steps;
};

/// Runs a model whose steps do not depend on each other.
Survey survey(const Model& model, const Steps& steps);

}  // namespace aneroid
