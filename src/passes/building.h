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

}  // namespace aneroid::passes
