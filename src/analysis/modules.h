#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace aneroid {

/// The PyTorch module of the parameter that a constant is named after: "layers_0_wq" for
/// "p_layers_0_wq_weight_to_fp16". Empty if the name is one that a converter made up.
std::string module_named_by(std::string_view constant);

/// By op index, each op's module. Other converters record none, so for their functions it is that
/// of the op's weights, or else that of the last op that feeds it, and empty before the first
/// weights.
std::vector<std::string> modules_of(const Function& function, const UseDef& uses);

}  // namespace aneroid
