#pragma once

#include <string>

#include "ir/tensor.h"

namespace aneroid {

/// The plain difference of two tensors, which a user's tolerance bounds.
struct Difference {
  /// As in Agreement.
  double error = 0;
  /// The floats that are past the tolerance, or the integers that are not equal.
  int64_t differing = 0;
  /// Where it is largest, such as "at [1, 0] it is 3, not 4"; or how the shapes or kinds differ.
  std::string largest;
  bool is_comparable = true;
};

Difference difference_of(const Tensor& given, const Tensor& expected, double tolerance);

}  // namespace aneroid
