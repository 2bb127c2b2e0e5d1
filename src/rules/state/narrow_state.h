#pragma once

#include <vector>

#include "ir/function.h"

namespace aneroid {

/// The state inputs whose last axis is not a multiple of 32.
std::vector<ValueId> find_narrow_states(const Function& function);

}  // namespace aneroid
