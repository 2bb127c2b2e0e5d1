#include <cmath>
#include <limits>
#include <numbers>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// An op that MIL has too.
AtenOp same_as(std::string_view names, std::string_view type) {
  return {names, "self", [type](Call c) { return unary(type, c.x()); }};
}

AtenOp unary_formula(std::string_view names, Var (*compute)(Var)) {
  return {names, "self", [compute](Call c) { return compute(c.x()); }};
}

/// An op that leaves integers as they are.
AtenOp rounding(std::string_view names, Var (*compute)(Var)) {
  return {names, "self",
          [compute](Call c) { return is_float(c.dtype()) ? compute(c.x()) : c.x(); }};
}

AtenOp float_test(std::string_view names, Var (*test)(Var)) {
  return {names, "self", [test](Call c) { return test(c.operand("self", DType::F32)); }};
}

Var sign(Var x) {
  // PyTorch gives 0 for NaN.
  return is_float(x.dtype()) ? cast(greater(x, 0), x.dtype()) - cast(less(x, 0), x.dtype())
                             : unary("sign", x);
}

Var expm1(Var x) {
  return unary("tanh", x * 0.5) * (exp(x) + 1);
}

Var asinh(Var x) {
  // Past this, the square would overflow fp16, and two terms of the series are exact in fp32.
  constexpr double kLarge = 128;
  const Var magnitude = abs(x);
  const Var small = minimum(magnitude, kLarge);
  const Var half_inverse = 0.5 / magnitude;
  const Var far = log(magnitude) + half_inverse * half_inverse + std::numbers::ln2;
  const Var near = log1p(small + small * small / (sqrt(small * small + 1) + 1));
  return unary("sign", x) * where(greater(magnitude, kLarge), far, near);
}

Lowered round(Call c) {
  if (!is_float(c.dtype())) {
    return c.x();
  }
  const int64_t decimals = c.integer("decimals", 0);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals < 0 ? unary("round", c.x() / scale) * scale
                      : unary("round", c.x() * scale) / scale;
}

Lowered nan_to_num(Call c) {
  const Var x = c.x();
  if (!is_float(x.dtype())) {
    return x;
  }
  const double largest =
      c.results[0].dtype == DType::F16 ? 65504 : std::numeric_limits<float>::max();
  const Var capped = where(equal(x, INFINITY), c.real("posinf", largest),
                           where(equal(x, -INFINITY), c.real("neginf", -largest), x));
  return where(is_nan(x), c.real("nan", 0), capped);
}

Lowered logit(Call c) {
  const double margin = c.real("eps", -1);
  const Var x = margin < 0 ? c.x() : where(less(c.x(), margin), margin, minimum(c.x(), 1 - margin));
  return log(x / (1 - x));
}

Var sinc(Var x) {
  const Var angle = x * std::numbers::pi;
  return where(equal(x, 0), 1.0, unary("sin", angle) / angle);
}

}  // namespace

Var is_nan(Var x) {
  return unequal(x, x);
}

Var truncated(Var x) {
  return unary("sign", x) * floor(abs(x));
}

Var log1p(Var x) {
  // log(1 + x) = 2 atanh(u), whose series is exact in fp32 by its fourth term while |x| < 1/4.
  const Var u = x / (x + 2);
  const Var square = u * u;
  const Var series = u * (((square * (2.0 / 7) + 2.0 / 5) * square + 2.0 / 3) * square + 2);
  return where(less(abs(x), 0.25), series, log(x + 1));
}

Family unary_ops() {
  return {
      same_as("abs absolute", "abs"),
      same_as("acos arccos", "acos"),
      same_as("asin arcsin", "asin"),
      same_as("atan arctan", "atan"),
      same_as("atanh arctanh", "atanh"),
      same_as("cos", "cos"),
      same_as("cosh", "cosh"),
      same_as("erf special_erf", "erf"),
      same_as("exp", "exp"),
      same_as("exp2 special_exp2", "exp2"),
      same_as("sin", "sin"),
      same_as("sinh", "sinh"),
      same_as("sqrt", "sqrt"),
      same_as("tan", "tan"),
      unary_formula("acosh arccosh",
                    [](Var x) {
                      return log(x * 0.5 + sqrt(x - 1) * (sqrt(x + 1) * 0.5)) + std::numbers::ln2;
                    }),
      unary_formula("asinh arcsinh", asinh),
      unary_formula("deg2rad", [](Var x) { return x * (std::numbers::pi / 180); }),
      unary_formula("erfc special_erfc", [](Var x) { return 1 - unary("erf", x); }),
      unary_formula("expm1 special_expm1", expm1),
      unary_formula("frac", [](Var x) { return x - truncated(x); }),
      unary_formula("log", log),
      unary_formula("log10", [](Var x) { return log(x) * std::numbers::log10e; }),
      unary_formula("log1p special_log1p", log1p),
      unary_formula("log2", [](Var x) { return log(x) * std::numbers::log2e; }),
      unary_formula("neg negative", [](Var x) { return -x; }),
      unary_formula("rad2deg", [](Var x) { return x * (180 / std::numbers::pi); }),
      unary_formula("reciprocal", [](Var x) { return 1 / x; }),
      unary_formula("rsqrt", rsqrt),
      unary_formula("sign sgn", [](Var x) { return x.dtype() == DType::Bool ? x : sign(x); }),
      unary_formula("sinc", sinc),
      unary_formula("square", [](Var x) { return x * x; }),
      unary_formula("bitwise_not", [](Var x) { return x.dtype() == DType::Bool ? !x : -1 - x; }),
      rounding("ceil", [](Var x) { return unary("ceil", x); }),
      rounding("floor", floor),
      rounding("trunc fix", truncated),
      float_test("isfinite", [](Var x) { return less(abs(x), INFINITY); }),
      float_test("isinf", [](Var x) { return equal(abs(x), INFINITY); }),
      float_test("isnan", is_nan),
      float_test("isneginf", [](Var x) { return equal(x, -INFINITY); }),
      float_test("isposinf", [](Var x) { return equal(x, INFINITY); }),
      {"logical_not", "self", [](Call c) { return !c.operand("self", DType::Bool); }},
      {"logit special_logit", "self eps", logit},
      {"nan_to_num", "self nan posinf neginf", nan_to_num},
      {"round", "self | self decimals", round},
  };
}

}  // namespace aneroid::lower
