#pragma once

#include "ir/tensor.h"

namespace aneroid {

/// A matrix, or a convolution's kernel, as integers with one scale for each group of a row.
struct QuantizedWeight {
  Tensor codes;
  Tensor scales;
};

/// Rounds to the nearest of the evenly spaced values, around zero, that `dtype` (int4 or int8) can
/// tell apart. `group` is the inputs that share a scale; 0 means a whole row. Reads the weight once
/// now, and again as the codes are read.
QuantizedWeight quantize_evenly(const Tensor& weight, DType dtype, int64_t group);

}  // namespace aneroid
