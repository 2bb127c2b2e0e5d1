#pragma once

#include <string>
#include <vector>

#include "tasks/agreement.h"
#include "tasks/progress.h"

namespace aneroid {

/// What came of running one method before and after it was rewritten.
struct GateResult {
  std::string method;
  int steps = 0;
  bool has_generated_inputs = false;
  /// What Aneroid cannot run, so that values were made up for its results and compared at its
  /// inputs.
  std::string stood_in_for;
  /// Against the model with only the repairs that are meant to change results.
  Agreements outputs;
  /// Whether those are the comparisons in fp32, because the two differ in fp16, where the new model
  /// is no further from the exact result.
  bool is_in_fp32 = false;
  /// A sentence for each output that was meant to change, and did.
  std::vector<std::string> changes;

  bool passes() const { return all_hold(outputs); }
};

/// Three stages of one model.
struct GateModels {
  const Model& original;
  /// Null if no repair was meant to change results.
  const Model* corrected;
  const Model& repaired;
};

/// Runs `method` of each on `inputs`, or on generated ones if there are none.
GateResult run_gate(const GateModels& models, const std::string& method, Steps inputs,
                    double tolerance, const Progress& progress);

}  // namespace aneroid
