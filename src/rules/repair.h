#pragma once

// What the file of a rule includes if it has a repair.

#include "analysis/ranges.h"
#include "ane/target.h"
#include "passes/building.h"
#include "rules/rule.h"

namespace aneroid {

using OpReplacer = std::function<Replacement(Builder&, const Graph&, const Op&)>;

/// One function to repair, and what is known of it.
struct RepairContext {
  Model& model;
  const Finding& finding;
  Target target;
  /// Null unless the model has been run.
  const ObservedRanges* ranges = nullptr;
  Requantize requantize;

  const FunctionSite& site() const { return finding.site; }
  const Function& function() const { return function_at(model, site()); }
  /// The same, marked as changed.
  Function& edit() const { return edit_function(model, site()); }
  /// Offers each op that the finding names to `replace`, and returns how many were replaced.
  int rewrite_named(const OpReplacer& replace) const;
};

namespace rules {

using namespace passes;  // NOLINT(google-build-using-namespace): repairs are written in these.

/// "`what` (3 ops)", or nothing if `count` is 0.
std::string done_to(int count, std::string_view what);

/// The work of a repair that replaces each op that a finding names, and says that it did `what`.
std::function<std::string(const RepairContext&)> replacing(OpReplacer replace, const char* what);

}  // namespace rules
}  // namespace aneroid
