#pragma once

#include "lower/aten_ops.h"

namespace aneroid::lower {

using Family = std::vector<AtenOp>;
using Call = const AtenCall&;

Family activation_ops();
Family attention_ops();
Family binary_ops();
Family complex_ops();
Family composite_ops();
Family convolution_ops();
Family counting_ops();
Family creation_ops();
Family detection_ops();
Family expert_ops();
Family fourier_ops();
Family gathering_ops();
Family joining_ops();
Family linear_ops();
Family normalization_ops();
Family padding_ops();
Family pooling_ops();
Family quantized_ops();
Family random_ops();
Family recurrent_ops();
Family reduction_ops();
Family resizing_ops();
Family sampling_ops();
Family scalar_ops();
Family scanning_ops();
Family scattering_ops();
Family solving_ops();
Family sorting_ops();
Family special_ops();
Family spectrogram_ops();
Family unary_ops();
Family view_ops();

// What several families share.

/// `value` as an int64 or an fp32 scalar beside `x`.
inline Var whole(Var x, const Dim& value) {
  return value.var(x.builder());
}
inline Var real(Var x, const Dim& value) {
  return cast(whole(x, value), DType::F32);
}
/// 0, 1, ... in fp32.
inline Var ramp(Builder& builder, const Dim& count) {
  return cast(arange(builder, count), DType::F32);
}
/// MIL does no arithmetic on booleans.
inline Var as_numbers(Var x) {
  return x.dtype() == DType::Bool ? cast(x, DType::I64) : x;
}
/// How many of `truths` hold along `axis`, as int64.
inline Var count_along(Var truths, int64_t axis, bool keeps_axis = false) {
  return reduce("reduce_sum", cast(truths, DType::I64), {axis}, keeps_axis);
}
/// An op whose results fp16 would ruin.
inline AtenOp in_fp32(AtenOp op) {
  op.lower = [lower = op.lower](Call c) { return c.builder().in_fp32([&] { return lower(c); }); };
  return op;
}

Var is_nan(Var x);
/// Whether the sign bit is set, which it is for -0 too.
Var is_negative(Var x);
Var atan2(Var y, Var x);
Var running_sum(Var x, int64_t axis);
/// The place of the first of the largest along `axis`, which is kept, as int64.
Var argmax(Var x, int64_t axis);
/// The `count` first in order along `axis`, and their places.
Vars top(Var x, const Dim& count, int axis, bool ascending);
/// `x`, whose `axes` have been reduced to one element each, without them unless the call keeps
/// them.
Var finished(Call c, Var x, const Ints& axes);
/// `x` with `axis` multiplied by `matrix`, which is [new size, old size].
Var mixed_along(Var x, int64_t axis, Var matrix);
/// Column minus row, for each place in a matrix.
Var offsets(Builder& builder, const Dim& rows, const Dim& columns);
/// A matrix with `x` on a diagonal, along the axes `first` and `second`.
Var on_diagonal(Var x, int64_t offset, int64_t first, int64_t second);
/// `pad`, by amounts that may vary. A mode other than "constant" pads with copies.
Var padded(Var x, int axis, const Dim& before, const Dim& after, std::string_view mode = "constant",
           double value = 0);
/// The weights of four neighbours in cubic interpolation, `past` the second.
Vars cubic_weights(Var past);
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
