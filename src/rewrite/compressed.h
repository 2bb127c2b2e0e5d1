#pragma once

#include <optional>

#include "rewrite/builder.h"

namespace aneroid::expr {

/// The weight (data - offset) * scale, kept compressed where the function's opset has an op for it.
/// All three have one rank, and each size of `scale` and `offset` divides that of `data`.
std::optional<Var> scaled_weight(Builder& builder, const Tensor& data, const Tensor& scale,
                                 const std::optional<Tensor>& offset);

/// The weight whose elements are `table` at `indices`, likewise. `table` has two more axes than
/// `indices`: groups along each of those, then entries, then 1.
std::optional<Var> palette_weight(Builder& builder, const Tensor& indices, const Tensor& table);

/// The unsigned dtype of `bits` that a palette's indices can have, if there is one.
std::optional<DType> index_dtype(int64_t bits);

}  // namespace aneroid::expr
