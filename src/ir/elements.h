#pragma once

#include <cstdint>

#include "ir/type.h"

namespace aneroid {

/// Converts `count` packed elements, starting at element `first` of `source`, and writes them from
/// the start of `target`, which alone must be aligned. See Tensor::as for how values convert.
void convert_elements(DType from, const void* source, int64_t first, DType to, void* target,
                      int64_t count);

}  // namespace aneroid
