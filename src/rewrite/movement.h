#pragma once

#include "rewrite/dim.h"

// Ops that move or make data. Negative axes count from the end. Each gives `x` itself where it
// would change nothing, and merges with an op of its kind that came just before.

namespace aneroid::expr {

/// One size may be -1.
Var reshape(Var x, const Dims& sizes);
/// Merges the axes from `first` to `last`.
Var flatten(Var x, int64_t first = 0, int64_t last = -1);
Var unsqueeze(Var x, int64_t axis);
/// Drops an axis of size 1.
Var squeeze(Var x, int64_t axis);
/// `x` with axes of size 1 in front, up to `rank`.
Var with_rank(Var x, int rank);
/// The vector `x` laid along `axis` of a tensor of `rank`, to broadcast with one.
Var along(Var x, int64_t axis, int rank);

Var transpose(Var x, const Ints& order);
Var swap_axes(Var x, int64_t a, int64_t b);
Var move_axis(Var x, int64_t from, int64_t to);
Var reverse(Var x, const Ints& axes);

/// Python's x[begin:end:step] along `axis`, for a positive step.
Var slice(Var x, int64_t axis, const Dim& begin, const Dim& end, int64_t step = 1);
Var narrow(Var x, int64_t axis, const Dim& begin, const Dim& length);
/// Drops the axis.
Var select(Var x, int64_t axis, const Dim& index);
/// `x` with `update` in the place of its slice.
Var replace_slice(Var x, int64_t axis, const Dim& begin, const Dim& end, int64_t step, Var update);

Var concat(const Vars& pieces, int64_t axis);
Var stack(const Vars& pieces, int64_t axis);
Var tile(Var x, const Dims& repeats);
/// Broadcasts `x` to `sizes`.
Var expand(Var x, const Dims& sizes);
/// Adds `value` on each side of `axis`. A negative amount cuts.
Var pad(Var x, int64_t axis, int64_t before, int64_t after, double value = 0);
/// The same with copies of its own elements, by "reflect", "replicate" or "circular".
Var pad_with_copies(Var x, int axis, int64_t before, int64_t after, std::string_view mode);

/// The entries of `x` at `indices` along `axis`. Indices must not be negative.
Var gather(Var x, int64_t axis, Var indices);
Var gather(Var x, int64_t axis, const Ints& indices);
/// The same where `indices` has the rank of `x`, and picks one element each.
Var gather_along(Var x, int64_t axis, Var indices);
/// `x` with `updates` at `indices`, by an op such as "scatter", combined with it by `mode`.
Var scatter(std::string_view type, Var x, int axis, Var indices, Var updates,
            std::string_view mode);

Var full(Builder& builder, const Dims& sizes, DType dtype, double value);
/// 0, 1, ... as int64.
Var arange(Builder& builder, const Dim& count);
/// 0, 1, ... as plain numbers.
Ints iota(int64_t begin, int64_t end);

}  // namespace aneroid::expr
