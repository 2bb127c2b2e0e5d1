#pragma once

// What code that rewrites ops is written in.

#include "analysis/graph.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::passes {

using namespace expr;  // NOLINT(google-build-using-namespace)

/// The argument `parameter` of `op`, which must have it.
inline Var operand(Builder& builder, const Op& op, std::string_view parameter) {
  const std::optional<ValueId> id = op.input(parameter);
  require(id.has_value(), "{} has no `{}`", op.type, parameter);
  return builder[*id];
}

inline Var matrix_product(Var x, Var y, bool transposes_y) {
  return x.builder().op(
      "matmul", {{"x", x}, {"y", y}, {"transpose_x", false}, {"transpose_y", transposes_y}});
}

/// `matrix` times `x`, summed along `axis` of `x`. The last axis stays last, since it is the one
/// that is slow to move.
inline Var multiply_along(Var matrix, Var x, int axis) {
  return axis == x.rank() - 1
             ? matrix_product(x, matrix, true)
             : swap_axes(matrix_product(matrix, swap_axes(x, axis, -2), false), axis, -2);
}

}  // namespace aneroid::passes
