#pragma once

#include "ir/host.h"

// What the rest of Aneroid may take for granted about a method. Each throws an Error otherwise.

namespace aneroid {

/// Sizes are not negative, the rank is bounded, and the dim order is a permutation.
void check_layout(const HostTensor& tensor);

/// Every index is in range, and every planned tensor lies inside its arena.
void check_method(const Method& method);

}  // namespace aneroid
