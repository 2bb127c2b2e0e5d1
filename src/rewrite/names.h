#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"

namespace aneroid {

/// `wanted` as an identifier that MIL text allows and does not reserve.
std::string legal_name(std::string_view wanted);

/// Sets the attribute by which Xcode lists `op`.
void set_op_name(Op& op, std::string_view name);

}  // namespace aneroid
