#pragma once

#include <string>

#include "ir/model.h"

namespace aneroid {

/// Where two models first differ in what they hold, such as "program 0: function `main`: op 3:
/// inputs"; empty if they do not. Where things lie in a file, and cache identifiers, do not count.
std::string first_difference(const Model& a, const Model& b);

}  // namespace aneroid
