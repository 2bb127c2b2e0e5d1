#pragma once

#include "passes/building.h"

namespace aneroid::passes {

inline bool is_16_bit_integer(DType dtype) {
  return dtype == DType::I16 || dtype == DType::U16;
}

/// `id` computed again in int32, back to where coremltools cast it to 16 bits, which wraps.
Var widened(Builder& builder, const Graph& graph, ValueId id, int steps = 12);

}  // namespace aneroid::passes
