#pragma once

#include <vector>

#include "ir/tensor.h"

// Other programs lay tensors out with strides; Aneroid's are always packed and row-major.

namespace aneroid {

/// The step, in elements, along each axis of a row-major tensor.
std::vector<int64_t> contiguous_strides(const Shape& shape);

/// The same where `dim_order` lists the axes from outermost to innermost in memory.
std::vector<int64_t> strides_in_order(const Shape& shape, const std::vector<uint8_t>& dim_order);

/// The tensor that lies in `storage` with these strides; a view of it if they are row-major.
/// Throws an Error if they reach outside it. Elements must be whole bytes.
Tensor gather_strided(DType dtype, const Shape& shape, const std::vector<int64_t>& strides,
                      const Bytes& storage);

/// Copies `tensor` to `target`, which must have room for it with these strides.
void scatter_strided(const Tensor& tensor, const std::vector<int64_t>& strides, void* target);

}  // namespace aneroid
