#pragma once

#include "lower/aten_ops.h"

namespace aneroid::lower {

using Family = std::vector<AtenOp>;
using Call = const AtenCall&;

Family activation_ops();
Family attention_ops();
Family binary_ops();
Family convolution_ops();
Family creation_ops();
Family gathering_ops();
Family joining_ops();
Family linear_ops();
Family normalization_ops();
Family pooling_ops();
Family quantized_ops();
Family recurrent_ops();
Family reduction_ops();
Family resizing_ops();
Family scalar_ops();
Family scattering_ops();
Family unary_ops();
Family view_ops();

// What several families share.

Var is_nan(Var x);
Var truncated(Var x);
/// log(1 + x), accurate near 0.
Var log1p(Var x);
Var power(Var base, double exponent);
/// Whether `x` is fixed at compile time, plain or compressed.
bool is_weight(Var x);
/// PyTorch's matmul, with its rules for vectors.
Var matmul(Var a, Var b, bool transposes_b = false);
/// x times the transpose of `weight`, plus `bias`.
Var linear(Var x, Var weight, std::optional<Var> bias);
Var softmax(Var x, int axis);
/// `indices` with each negative one counted from `size`.
Var from_front(Var indices, const Dim& size);
/// The position of each element of `x` in its flattened form.
Var positions_of(Var x);
/// `x` with the elements at the flat `positions` set to `updates`, or combined with them by `mode`.
Var scatter_flat(Var x, Var positions, Var updates, std::string_view mode = "update");
/// The diagonal that PyTorch takes, as the last axis.
Var diagonal(Var x, int64_t offset, int64_t first, int64_t second);

}  // namespace aneroid::lower
