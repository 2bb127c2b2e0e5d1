#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "ir/function.h"

namespace aneroid {

/// The parameters that `op` leaves out although a written file must have them, with their values.
std::vector<std::pair<std::string_view, Tensor>> left_out_defaults(const Function& function,
                                                                   const Op& op);

}  // namespace aneroid
