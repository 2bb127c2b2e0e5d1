#pragma once

#include <string>

#include "ir/function.h"

// MIL text has no description. What it says of flexible shapes is in a function attribute.

namespace aneroid::coreml {

/// Derives the function's signature from its types, and moves that attribute into it.
void derive_signature(Function& function);

/// That attribute's text for `signature`; empty if all its shapes are fixed.
std::string print_flexible_shapes(const Signature& signature);

}  // namespace aneroid::coreml
