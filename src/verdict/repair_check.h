#pragma once

#include <string>
#include <vector>

#include <map>
#include "support/progress.h"
#include "verdict/agreement.h"

namespace aneroid {

/// What came of running one method before and after it was rewritten.
struct RepairCheck {
  std::string method;
  int steps = 0;
  bool has_generated_inputs = false;
  /// What Aneroid cannot run, so that values were made up for its results and compared at its
  /// inputs.
  std::string stood_in_for;
  /// Against the model with only the repairs that are meant to change results. What those changed
  /// is not judged.
  Agreements outputs;
  /// Whether those are the comparisons in fp32, because the two differ in fp16, where the new model
  /// is no further from the exact result.
  bool is_in_fp32 = false;
  /// A sentence for each output that was meant to change, and did.
  std::vector<std::string> changes;
  /// How far those repairs moved the outputs, if the original ran.
  Agreements against_original;

  bool passes() const { return all_hold(outputs); }
  Verdict verdict() const {
    const Verdict own = verdict_of(outputs);
    return own == Verdict::Agrees && !stood_in_for.empty() ? Verdict::NotJudged : own;
  }
};

/// Three stages of one model.
struct RepairStages {
  const Model& original;
  /// Null if no repair was meant to change results.
  const Model* corrected;
  const Model& repaired;
  /// Whether all that `corrected` changed is how weights are compressed.
  bool is_only_compressed = false;
};

/// Runs the methods of a model beside their repaired forms.
class RepairChecker {
 public:
  /// The models must outlive it. What takes all their functions to find is found here, once.
  RepairChecker(const RepairStages& models, const TargetNames& target, Tolerance tolerance);

  /// On `inputs`, or on generated ones if there are none.
  RepairCheck check(const std::string& method, Steps inputs, const Progress& progress) const;

 private:
  RepairStages models_;
  Tolerance tolerance_;
  int64_t index_bound_;
  std::map<const Model*, Quirks> quirks_;
};

}  // namespace aneroid
