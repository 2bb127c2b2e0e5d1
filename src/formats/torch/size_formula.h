#pragma once

#include <string>
#include <string_view>

namespace aneroid::torch {

/// A size as SymPy prints it, which is how an archive lists ranges, from the long form in which it
/// gives shapes: "2*s0 + 1" for "Add(Mul(Integer(2), Symbol('s0', ...)), Integer(1))". Handles the
/// linear forms that inputs may have; anything else comes back unchanged.
std::string size_formula(std::string_view expression);

}  // namespace aneroid::torch
