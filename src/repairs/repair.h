#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "ane/graph.h"
#include "ane/target.h"
#include "ir/model.h"
#include "rewrite/rewriter.h"
#include "rules/rule.h"

namespace aneroid {

/// The largest finite magnitude that each value of a function took in fp32, by name.
using ObservedRanges = std::map<std::string, double, std::less<>>;

/// One function to repair, and what is known of it.
struct Patient {
  Model& model;
  const Finding& finding;
  Target target;
  /// Null unless the user gave inputs.
  const ObservedRanges* ranges = nullptr;
  /// What requantised weights become.
  DType weight_dtype = DType::I8;

  const FunctionSite& site() const { return finding.site; }
  const Function& function() const { return function_at(model, site()); }
  /// The same, marked as changed.
  Function& edit() const { return edit_function(model, site()); }
  /// Offers each op that the finding names to `replace`, and returns how many were replaced.
  int rewrite_named(
      const std::function<Replacement(Builder&, const Graph&, const Op&)>& replace) const;
};

/// A cure for the findings of one rule.
struct Repair {
  enum class Purpose : uint8_t {
    /// Avoids a failure or an overflow, or lifts a bar at no cost, and keeps the results.
    Safety,
    /// Keeps the results, and is itself kept only if the forecast gains.
    Speed,
    /// Is meant to give other results.
    Change,
  };

  std::string_view rule;
  RepairGrade grade = RepairGrade::Exact;
  Purpose purpose = Purpose::Safety;
  /// Returns what it did, as a clause; empty if it could do nothing, in which case the caller
  /// discards the model that it was given.
  std::string (*apply)(const Patient& patient) = nullptr;
  /// Whether it changes the function's inputs or outputs, which only a host can hide from an app.
  bool moves_boundary = false;
  /// A quick test of whether it suits a finding. Null means that it always does.
  bool (*suits)(const Model& model, const Finding& finding) = nullptr;
};

/// In the order in which they are applied.
std::span<const Repair> all_repairs();

/// The grade of the repair that `fix` would try for `finding`, if there is one.
std::optional<RepairGrade> repair_grade(const Model& model, const Finding& finding);

}  // namespace aneroid
