#include <cmath>
#include <numbers>

#include "lower/aten/advanced_index.h"
#include "lower/aten/families.h"
#include "lower/aten/modular.h"

namespace aneroid::lower {
namespace {

using Combine = Var (*)(Var, Var);

/// MIL does no arithmetic on booleans. The result goes back to bool afterwards.
Var numeric(Call c, std::string_view name) {
  return c.dtype() == DType::Bool ? cast(c.value(name), DType::I64) : c.value(name);
}

AtenOp formula(std::string_view names, Combine combine) {
  return {names, "self other",
          [combine](Call c) { return combine(numeric(c, "self"), numeric(c, "other")); }};
}

Var scaled(Call c, std::string_view name) {
  return c.has("alpha") ? numeric(c, name) * numeric(c, "alpha") : numeric(c, name);
}

AtenOp comparison(std::string_view names, std::string_view type) {
  return {names, "self other", [type](Call c) {
            const DType dtype = is_float(c.common_dtype("self", "other")) ? DType::F32 : DType::I64;
            return binary(type, c.operand("self", dtype), c.operand("other", dtype));
          }};
}

AtenOp logical(std::string_view type) {
  return {type, "self other", [type](Call c) {
            return binary(type, c.operand("self", DType::Bool), c.operand("other", DType::Bool));
          }};
}

/// MIL has no bit ops, so this takes 31 bits apart, and goes on with what lies above them. No
/// step leaves the range of int32 unless an argument does.
Var bit_by_bit(Var a, Var b, int bits_left, Combine combine) {
  constexpr int kBits = 31;
  if (bits_left <= 1) {
    return -combine(-a, -b);  // Only the sign is left, as 0 or -1.
  }
  Ints weights = iota(0, kBits);
  for (int64_t& weight : weights) {
    weight = int64_t{1} << weight;
  }
  const Var powers = a.builder().constant(Tensor::from_ints(DType::I64, {kBits}, weights));
  const auto low_bits = [&](Var x) { return mod(floor_div(unsqueeze(x, -1), powers), 2); };
  const auto half = static_cast<double>(weights.back());
  const auto above = [&](Var x) { return floor_div(floor_div(x, half), 2); };
  const Var low = reduce("reduce_sum", combine(low_bits(a), low_bits(b)) * powers, {-1}, false);
  return low + bit_by_bit(above(a), above(b), bits_left - kBits, combine) * half * 2;
}

AtenOp bitwise(std::string_view names, std::string_view for_booleans, Combine for_bits) {
  return {names, "self other", [=](Call c) {
            if (c.dtype() == DType::Bool) {
              return binary(for_booleans, c.x(), c.value("other"));
            }
            return bit_by_bit(c.x(), c.value("other"), std::max(bits_of(c.results[0].dtype), 32),
                              for_bits);
          }};
}

/// In parts, since int32 holds no power of two past 2^30.
Var shifted_right(Var a, Var count) {
  constexpr int kPart = 30;
  const double most = std::min(known_number(count).value_or(64), 64.0);
  for (int done = 0; done == 0 || done < most; done += kPart) {
    a = floor_div(a, binary("pow", like(count, 2), minimum(maximum(count - done, 0), kPart)));
  }
  return a;
}

Var remainder_towards_zero(Var a, Var b) {
  return binary("mod", abs(a), abs(b)) * unary("sign", a);
}

Var floor_divide(Var a, Var b) {
  if (!is_float(a.dtype())) {
    return floor_div(a, b);
  }
  // The rounded quotient may be a whole number that the true one falls short of.
  const Var whole = unary("round", (a - mod(a, b)) / b);
  const Var over_infinity = a / b - cast(less(a * b, 0), a.dtype());
  return where(equal(b, 0), a / b, where(equal(abs(b), INFINITY), over_infinity, whole));
}

Lowered divide(Call c) {
  const Var a = c.x();
  const Var b = c.value("other");
  const std::string mode = c.text("rounding_mode", "");
  if (mode == "trunc") {
    return is_float(a.dtype()) ? truncated(a / b)
                               : floor_div(abs(a), abs(b)) * unary("sign", a) * unary("sign", b);
  }
  return mode == "floor" ? floor_divide(a, b) : a / b;
}

Lowered raise(Call c) {
  const Var base = numeric(c, "self");
  const Var exponent = numeric(c, "exponent");
  if (const auto known = known_number(exponent); known && exponent.rank() <= base.rank()) {
    return power(base, *known);
  }
  return binary("pow", base, exponent);
}

Var with_sign_of(Var magnitude, Var x) {
  return where(is_negative(x), -magnitude, magnitude);
}

Var hypot(Var a, Var b) {
  const Var large = maximum(abs(a), abs(b));
  const Var ratio = where(equal(abs(a), abs(b)), 1.0, minimum(abs(a), abs(b)) / large);
  return where(equal(abs(a), INFINITY) | equal(abs(b), INFINITY), INFINITY,
               large * sqrt(ratio * ratio + 1));
}

Var ignoring_nan(std::string_view type, Var a, Var b) {
  return where(is_nan(a), b, where(is_nan(b), a, binary(type, a, b)));
}

Lowered clamp_between(Call c) {
  const auto is_known = [&](std::string_view name) { return c.has(name) && !c.arg(name).value; };
  if (is_float(c.dtype()) && is_known("min") && is_known("max")) {
    return clamp(c.x(), c.real("min"), c.real("max"));
  }
  const Var raised =
      c.has("min") ? maximum(numeric(c, "self"), numeric(c, "min")) : numeric(c, "self");
  return c.has("max") ? minimum(raised, numeric(c, "max")) : raised;
}

Lowered is_close(Call c) {
  const Var a = c.operand("self", DType::F32);
  const Var b = c.operand("other", DType::F32);
  const Var gap = abs(a - b);
  const Var close =
      equal(a, b) |
      (at_most(gap, abs(b) * c.real("rtol", 1e-5) + c.real("atol", 1e-8)) & less(gap, INFINITY));
  return c.flag("equal_nan") ? close | (is_nan(a) & is_nan(b)) : close;
}

}  // namespace

Var is_negative(Var x) {
  return less(x, 0) | less(1 / x, 0);
}

Var atan2(Var y, Var x) {
  const Var ratio =
      where(equal(y, 0) & !is_nan(x), 0.0, where(equal(abs(y), abs(x)), 1.0, abs(y) / abs(x)));
  const Var angle = unary("atan", ratio);
  return with_sign_of(where(is_negative(x), std::numbers::pi - angle, angle), y);
}

Var power(Var base, double exponent) {
  if (exponent == 1 || exponent == 2 || exponent == 3) {
    return exponent == 1 ? base : power(base, exponent - 1) * base;
  }
  if (is_float(base.dtype()) && std::abs(exponent) == 0.5) {
    return exponent > 0 ? sqrt(base) : rsqrt(base);
  }
  return binary("pow", base, exponent);
}

Family binary_ops() {
  return {
      {"add", "self other alpha", [](Call c) { return numeric(c, "self") + scaled(c, "other"); }},
      {"sub subtract", "self other alpha", [](Call c) { return c.x() - scaled(c, "other"); }},
      {"rsub", "self other alpha", [](Call c) { return c.value("other") - scaled(c, "self"); }},
      {"div divide true_divide", "self other | self other rounding_mode", divide},
      {"pow", "self exponent", raise},
      formula("mul multiply", [](Var a, Var b) { return a * b; }),
      formula("floor_divide", floor_divide),
      {"remainder", "self other",
       [](Call c) {
         return remainder_of(numeric(c, "self"), numeric(c, "other"),
                             c.results[0].dtype == DType::I64);
       }},
      formula("fmod", remainder_towards_zero),
      formula("maximum", maximum<Var>),
      formula("minimum", minimum<Var>),
      formula("fmax", [](Var a, Var b) { return ignoring_nan("maximum", a, b); }),
      formula("fmin", [](Var a, Var b) { return ignoring_nan("minimum", a, b); }),
      formula("atan2 arctan2", [](Var y, Var x) { return atan2(y, x); }),
      formula("copysign", [](Var a, Var b) { return with_sign_of(abs(a), b); }),
      formula("hypot", hypot),
      formula("logaddexp",
              [](Var a, Var b) {
                return maximum(a, b) + log1p(exp(where(equal(a, b), 0.0, -abs(a - b))));
              }),
      formula("xlogy special_xlogy",
              [](Var a, Var b) { return where(equal(a, 0) & !is_nan(b), 0.0, a * log(b)); }),
      formula("bitwise_left_shift __lshift__",
              [](Var a, Var b) { return a * binary("pow", like(b, 2), b); }),
      formula("bitwise_right_shift __rshift__", shifted_right),
      comparison("eq", "equal"),
      comparison("ge greater_equal", "greater_equal"),
      comparison("gt greater", "greater"),
      comparison("le less_equal", "less_equal"),
      comparison("lt less", "less"),
      comparison("ne not_equal", "not_equal"),
      logical("logical_and"),
      logical("logical_or"),
      logical("logical_xor"),
      bitwise("bitwise_and __and__", "logical_and", minimum<Var>),
      bitwise("bitwise_or __or__", "logical_or", maximum<Var>),
      bitwise("bitwise_xor __xor__", "logical_xor", [](Var a, Var b) { return abs(a - b); }),
      {"addcdiv", "self tensor1 tensor2 value",
       [](Call c) {
         return c.x() + c.value("tensor1") * c.value("value", 1) / c.value("tensor2");
       }},
      {"addcmul", "self tensor1 tensor2 value",
       [](Call c) {
         return c.x() + c.value("tensor1") * c.value("value", 1) * c.value("tensor2");
       }},
      {"clamp clip", "self min max", clamp_between},
      {"clamp_max", "self max", clamp_between},
      {"clamp_min", "self min", clamp_between},
      {"heaviside", "self values",
       [](Call c) {
         return where(equal(c.x(), 0), c.value("values"), cast(greater(c.x(), 0), c.dtype()));
       }},
      {"isclose", "self other rtol atol equal_nan", is_close},
      {"lerp", "self end weight",
       [](Call c) { return c.x() + (c.value("end") - c.x()) * c.value("weight"); }},
      {"masked_fill", "self mask value",
       [](Call c) { return where(c.operand("mask", DType::Bool), c.value("value"), c.x()); }},
      {"where", "condition self other",
       [](Call c) -> Lowered {
         if (!c.has("self")) {
           return nonzero_by_axis(c.self());
         }
         return where(c.operand("condition", DType::Bool), c.value("self"), c.value("other"));
       }},
  };
}

}  // namespace aneroid::lower
