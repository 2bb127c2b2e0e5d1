#pragma once

#include <map>

#include "analysis/ranges.h"
#include "rules/diagnose.h"

namespace aneroid {

struct RepairOptions {
  TargetOptions target;
  /// Which repairs to try.
  std::function<bool(const Rule&, const Repair&)> is_wanted;
  Requantize requantize;
  /// Empty unless the model has been run.
  ModelRanges ranges;
};

/// One repair that was tried on one function.
struct RepairAttempt {
  std::string_view rule;
  const Repair* repair = nullptr;
  std::string function;
  bool is_applied = false;
  /// What it did, or why it could not, as a clause.
  std::string outcome;
};

/// Applies each wanted repair that is meant to change results, or each that is not, to the findings
/// that it suits. One that fails or does not pay leaves the model as it was. Repairs that move a
/// boundary need a host.
std::vector<RepairAttempt> apply_repairs(Model& model, const RepairOptions& options,
                                         bool changes_results);

/// The rule whose repairs cure `rule`: mostly itself.
const Rule& repairing_rule(const Rule& rule);

/// The grade of the repair that `fix` would try for `finding`, if there is one. It may not succeed.
std::optional<RepairGrade> repair_grade(const Model& model, const Finding& finding);

}  // namespace aneroid
