#pragma once

#include <map>

#include "host/runner.h"
#include "verdict/roles.h"

namespace aneroid {

/// The scores behind the outputs that are rankings or comparisons.
class Scores {
 public:
  /// Runs `model`, whose `roles` these are.
  Scores(const Model& model, const Steps& steps, RunOptions options,
         const std::vector<OutputRole>& roles);

  /// How many values differ between two results of the role's chooser only because its scores lie
  /// within `margin` of a tie, as a share of a typical score.
  int64_t count_ties(const OutputRole& role, int step, std::span<const double> given,
                     std::span<const double> expected, double margin) const;

 private:
  /// For each step, the choosers' arguments and results.
  std::vector<std::map<std::pair<const Function*, ValueId>, Tensor>> values_;
};

/// Whether a `topk` of the model keeps two equal scores of one row, in any step.
bool ranks_equal_scores(const Model& model, const Steps& steps, RunOptions options);

}  // namespace aneroid
