#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace aneroid {

/// How a value passes between programs, whose arguments are fp16, fp32 or int32, of rank 1 or more.
Type passed_type(const Function& function, const Type& type);

/// A function of only the ops at `kept`, ascending indices into the body, and their constants. What
/// they read from the others becomes an input, of the shape that `shape_of` gives, and what none of
/// them reads becomes an output. Nothing if such a value is not a tensor, or there is no output.
std::optional<Function> excerpt(const Function& function, const std::vector<size_t>& kept,
                                const std::function<Shape(ValueId)>& shape_of);

}  // namespace aneroid
