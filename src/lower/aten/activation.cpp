#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Var with_alpha(std::string_view type, Var x, double alpha) {
  return x.builder().op(type, {{"x", x}, {"alpha", like(x, alpha)}});
}

Var elu(Var x, double alpha, double scale, double input_scale) {
  if (input_scale == 1) {
    return with_alpha("elu", x, alpha) * scale;
  }
  return where(greater(x, 0), x, (exp(x * input_scale) - 1) * alpha) * scale;
}

Var hard_sigmoid(Var x) {
  return x.builder().op("sigmoid_hard",
                        {{"x", x}, {"alpha", like(x, 1.0 / 6)}, {"beta", like(x, 0.5)}});
}

Lowered gelu(Call c) {
  const bool is_exact = c.text("approximate", "none") == "none";
  return c.builder().op("gelu",
                        {{"x", c.x()}, {"mode", is_exact ? "EXACT" : "TANH_APPROXIMATION"}});
}

Lowered glu(Call c) {
  const int axis = c.axis("dim", -1);
  const Dim half = size(c.x(), axis) / 2;
  return narrow(c.x(), axis, 0, half) * unary("sigmoid", narrow(c.x(), axis, half, half));
}

Var prelu(Var x, Var slope) {
  return unary("relu", x) + minimum(x, 0) * slope;
}

Lowered softplus(Call c) {
  const double beta = c.real("beta", 1);
  const double threshold = c.real("threshold", 20);
  const Var scaled = c.x() * beta;
  const Var smooth = safe_softplus(scaled) / beta;
  // From here on, the curve and the line are the same in fp32.
  return threshold >= 16 ? smooth : where(greater(scaled, threshold), c.x(), smooth);
}

Lowered randomized_relu(Call c) {
  require(!c.flag("training"), "it is in training mode; call eval() before exporting");
  return with_alpha("leaky_relu", c.x(), (c.real("lower", 1.0 / 8) + c.real("upper", 1.0 / 3)) / 2);
}

Lowered log_softmax(Call c) {
  return c.x().rank() == 0 ? c.x() - c.x() : safe_log_softmax(c.x(), c.axis("dim"));
}

/// Gives zeros, not NaN, for a row that is masked throughout.
Lowered safe_softmax(Call c) {
  const Var peak = reduce("reduce_max", c.x(), c.axes("dim"));
  return where(equal(peak, -INFINITY), 0.0, softmax(c.x(), c.axis("dim")));
}

Lowered dropout(Call c) {
  require(!c.flag("train") || c.real("p") == 0,
          "it is in training mode; call eval() before exporting");
  return Vars{c.stored(c.first()), full(c.builder(), sizes(c.self()), DType::Bool, 1)};
}

}  // namespace

Var softmax(Var x, int axis) {
  return x.rank() == 0 ? x - x + 1 : x.builder().op("softmax", {{"x", x}, {"axis", axis}});
}

Family activation_ops() {
  return {
      {"celu", "self alpha",
       [](Call c) { return elu(c.x(), c.real("alpha", 1), 1, 1 / c.real("alpha", 1)); }},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", "input self p train", dropout,
       Aliasing::Views, [](Call, size_t, Var updated) { return updated; }},
      {"native_dropout", "input p train", dropout, Aliasing::Moves},
      {"elu", "self alpha scale input_scale",
       [](Call c) {
         return elu(c.x(), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1));
       }},
      {"gelu", "self approximate", gelu},
      {"glu", "self dim", glu},
      {"hardshrink", "self lambd",
       [](Call c) { return where(at_most(abs(c.x()), c.real("lambd", 0.5)), 0.0, c.x()); }},
      {"hardsigmoid", "self", [](Call c) { return hard_sigmoid(c.x()); }},
      {"hardswish", "self", [](Call c) { return c.x() * hard_sigmoid(c.x()); }},
      {"hardtanh", "self min_val max_val",
       [](Call c) { return clamp(c.x(), c.real("min_val", -1), c.real("max_val", 1)); }},
      {"leaky_relu", "self negative_slope",
       [](Call c) { return with_alpha("leaky_relu", c.x(), c.real("negative_slope", 0.01)); }},
      {"log_sigmoid log_sigmoid_forward", "self", [](Call c) { return -safe_softplus(-c.x()); }},
      {"log_softmax _log_softmax special_log_softmax", "self dim half_to_float", log_softmax},
      {"mish", "self", [](Call c) { return c.x() * unary("tanh", safe_softplus(c.x())); }},
      {"prelu", "self weight",
       [](Call c) {
         return prelu(c.x(), along(c.value("weight"), c.x().rank() > 1 ? 1 : 0, c.x().rank()));
       }},
      {"_prelu_kernel", "self weight", [](Call c) { return prelu(c.x(), c.value("weight")); }},
      {"relu", "self",
       [](Call c) { return is_float(c.dtype()) ? unary("relu", c.x()) : maximum(c.x(), 0); }},
      {"relu6", "self", [](Call c) { return clamp(c.x(), 0, 6); }},
      {"rrelu", "self lower upper training generator", randomized_relu},
      {"_safe_softmax", "self dim dtype", safe_softmax},
      {"selu", "self",
       [](Call c) { return elu(c.x(), 1.6732632423543772, 1.0507009873554805, 1); }},
      {"sigmoid special_expit", "self", [](Call c) { return unary("sigmoid", c.x()); }},
      {"silu", "self", [](Call c) { return unary("silu", c.x()); }},
      {"softmax _softmax special_softmax", "self dim half_to_float",
       [](Call c) { return softmax(c.x(), c.axis("dim")); }},
      {"softplus", "self beta threshold", softplus},
      {"softshrink", "self lambd",
       [](Call c) { return c.x() - clamp(c.x(), -c.real("lambd", 0.5), c.real("lambd", 0.5)); }},
      {"tanh", "self", [](Call c) { return unary("tanh", c.x()); }},
      {"threshold", "self threshold value",
       [](Call c) { return where(at_most(c.x(), c.value("threshold")), c.value("value"), c.x()); }},
  };
}

}  // namespace aneroid::lower
