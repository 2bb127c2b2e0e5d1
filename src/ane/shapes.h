#pragma once

#include <vector>

#include "ir/function.h"

namespace aneroid {

/// By value id, the shapes that values take when each flexible input has its default shape. Entries
/// for values declared static are empty. A size that depends on the data stays kUnknown.
std::vector<Shape> default_shapes(const Function& function);

}  // namespace aneroid
