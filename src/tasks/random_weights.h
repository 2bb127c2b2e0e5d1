#pragma once

#include "ir/function.h"

namespace aneroid {

/// Puts random values in the place of whatever a function has learned: float arrays, compressed
/// codes, the patterns of sparse weights and tables of integers. Shapes, axes and scalars say what
/// an op does, and stay.
void randomize_weights(Function& function);

}  // namespace aneroid
