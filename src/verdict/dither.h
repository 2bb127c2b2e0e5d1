#pragma once

#include "ir/model.h"

namespace aneroid {

/// A copy of `model` in which each fp16 constant that looks rounded is one step up or down. How far
/// that moves the outputs shows how much rounding the constants may have cost. Reads no weights.
Model dithered(const Model& model, uint32_t seed);

}  // namespace aneroid
