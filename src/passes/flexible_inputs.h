#pragma once

#include <map>
#include <string>
#include <vector>

#include "lower/exported.h"

namespace aneroid::passes {

/// By the name of a flexible input, the only shapes that it will be given.
using EnumeratedShapes = std::map<std::string, std::vector<Shape>>;

/// Fills in the shapes that each flexible input of `program` takes, in its function's description.
/// Core ML does not mix ranges with enumerated shapes, and pairs those by position; so an input
/// that `listed` leaves out gets the shapes that follow from the sizes that it shares with the
/// others. Also does what `enforce_conditions` does. Throws an Error for lists that cannot work.
void describe_flexible_inputs(lower::LoweredProgram& program, const EnumeratedShapes& listed);

}  // namespace aneroid::passes
