#include <cmath>
#include <numbers>

#include "passes/building.h"
#include "passes/passes.h"

namespace aneroid::passes {
namespace {

Replacement through_tanh(Builder& builder, const Op& op) {
  if (!is_one_of(op, {"sigmoid", "silu", "gelu"})) {
    return std::nullopt;
  }
  const Var x = operand(builder, op, "x");
  const Var half = x * 0.5;
  if (op.type == "sigmoid") {
    return Vars{unary("tanh", half) * 0.5 + 0.5};
  }
  if (op.type == "silu") {
    return Vars{unary("tanh", half) * half + half};
  }
  // The engine gives the same bits for both modes of gelu. Past 8, the cube could only overflow.
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Var near = clamp(x, -8, 8);
  return Vars{unary("tanh", (near * near * (0.044715 * slope) + slope) * near) * half + half};
}

}  // namespace

int spell_activations(Function& function) {
  return rewrite(function, through_tanh);
}

}  // namespace aneroid::passes
