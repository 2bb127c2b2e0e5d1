#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "support/progress.h"

namespace aneroid {

struct ReduceOptions {
  /// Run on each candidate, whose path takes the place of "{}", or else is added at the end.
  std::vector<std::string> command;
  /// For each try. A command that times out on the whole model counts as failing that way.
  double timeout_seconds = 600;
  /// Whether to write only models with random weights. It is an Error if none of those fails.
  bool replaces_weights = false;
  /// Asked often; once it says yes, the smallest model so far is the result.
  std::function<bool()> should_stop;
  Progress progress;
};

struct ReduceReport {
  std::string output;
  /// How the command fails, such as "exits 1". A candidate has to fail in the same way.
  std::string failure;
  /// Without constants.
  int ops_before = 0;
  int ops_after = 0;
  int tries = 0;
  bool was_interrupted = false;
  /// Whether the output holds none of the model's own weights.
  bool has_random_weights = false;
};

/// Takes ops out of a model for as long as the command still fails on it. `output`, of the model's
/// own kind, is replaced by each smaller model that does.
ReduceReport reduce(const Model& model, const Path& output, const ReduceOptions& options);

}  // namespace aneroid
