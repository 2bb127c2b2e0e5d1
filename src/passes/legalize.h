#pragma once

#include <map>
#include <string>
#include <vector>

#include "lower/exported.h"
#include "passes/flexible_inputs.h"
#include "passes/precision.h"

namespace aneroid::passes {

struct BoundaryOptions {
  /// Whether a buffer may become Core ML state, where that is known to be safe.
  bool allows_state = true;
  /// Whether the caller is fixed already, so that an input that nothing reads stays an argument,
  /// and a buffer becomes state even if it is computed in fp32.
  bool is_partition = false;
  /// Whether an app calls Core ML itself, and so is to pass every input that the module takes.
  bool is_package = false;
  /// Whether every flexible size must have an upper bound, as ExecuTorch needs to plan memory.
  bool needs_bounds = true;
  EnumeratedShapes enumerated_shapes;
};

/// The program in Core ML's dtypes, with a description. Its ports say what the host must pass: an
/// unused input, an empty output and a buffer that became state are no longer arguments.
lower::LoweredProgram legalize(const lower::LoweredProgram& program, const PrecisionPlan& plan,
                               const BoundaryOptions& options);

}  // namespace aneroid::passes
