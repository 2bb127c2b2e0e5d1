#pragma once

#include <vector>

#include "ir/function.h"

namespace aneroid {

/// By value id, the shapes that values take when each flexible input has its default shape. Entries
/// for values declared static are empty. A size that depends on the data stays kUnknown.
std::vector<Shape> default_shapes(const Function& function);

/// By value id, whether a shape that `default_shapes` left unknown follows from the values in a
/// run. One that is unknown for another reason, such as default shapes that do not fit, is not.
std::vector<bool> data_dependent_shapes(const Function& function, const std::vector<Shape>& shapes);

}  // namespace aneroid
