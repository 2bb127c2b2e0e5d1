#pragma once

#include <string>

namespace aneroid {

/// Every MIL op that Aneroid knows and every PyTorch op that it lowers: all of docs/ops.md.
std::string op_coverage();

}  // namespace aneroid
