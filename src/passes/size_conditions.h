#pragma once

#include <vector>

#include "lower/exported.h"

namespace aneroid::passes {

/// Keeps a program from sizes that it was not traced for, as far as Core ML can be told of them.
/// `positions` are the values of its symbols for each enumerated shape. If there are none, and few
/// sizes meet the program's conditions, it becomes those; else it is an Error if one does not.
/// Leaves in `program.conditions` only those that some size in range can still break.
void enforce_conditions(lower::LoweredProgram& program, std::vector<torch::SizeRanges>& positions);

}  // namespace aneroid::passes
