#include "rewrite/arithmetic.h"

#include <algorithm>
#include <cmath>

namespace aneroid::expr {
namespace {

/// Whether `y` is `neutral`, and would not change the shape of `x` either.
bool is_neutral(Var x, Var y, double neutral) {
  return known_number(y) == neutral && y.rank() <= x.rank() && x.dtype() == y.dtype();
}

/// Whether every value of `from` survives a cast to `to`.
bool is_exact(DType from, DType to) {
  const bool is_same_kind = is_float(from) ? is_float(to) : is_signed_integer(to);
  return from == DType::Bool || (is_same_kind && bits_of(to) > bits_of(from));
}

/// Whether broadcasting with `shape` makes the result of broadcasting `a` and `b` larger.
bool adds_axes(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t back = 1; back <= shape.size(); ++back) {
    const auto is_single = [&](const Shape& s) {
      return back > s.size() || s[s.size() - back] == 1;
    };
    if (!is_single(shape) && is_single(a) && is_single(b)) {
      return true;
    }
  }
  return shape.size() > std::max(a.size(), b.size());
}

/// The largest along `axes`, or 0 where that is infinite, so that subtracting it gives no NaN.
Var finite_peak(Var x, const Ints& axes) {
  const Var peak = reduce("reduce_max", x, axes);
  return where(less(abs(peak), INFINITY), peak, 0.0);
}

}  // namespace

Var like(Var x, double value) {
  return x.builder().number(x.dtype(), value);
}

std::optional<double> known_number(Var x) {
  const std::optional<Tensor> tensor = x.constant();
  if (!tensor || tensor->count() != 1 || !tensor->has_data() || tensor->dtype() == DType::String) {
    return std::nullopt;
  }
  return tensor->to_reals()[0];
}

Var cast(Var x, DType dtype) {
  Builder& builder = x.builder();
  if (x.dtype() == dtype) {
    return x;
  }
  if (const Op* earlier = builder.producer(x, "cast")) {
    const Var before = builder[*earlier->input("x")];
    if (is_exact(before.dtype(), x.dtype())) {
      return cast(before, dtype);
    }
  }
  return builder.op("cast", {{"x", x}, {"dtype", name_of(dtype)}});
}

Var unary(std::string_view type, Var x) {
  return x.builder().op(type, {{"x", x}});
}

Var binary(std::string_view type, Var x, Var y) {
  return x.builder().op(type, {{"x", x}, {"y", y}});
}

Var operator+(Var x, Var y) {
  if (is_neutral(y, x, 0)) {
    return y;
  }
  return is_neutral(x, y, 0) ? x : binary("add", x, y);
}

Var operator-(Var x, Var y) {
  return is_neutral(x, y, 0) ? x : binary("sub", x, y);
}

Var operator*(Var x, Var y) {
  if (is_neutral(y, x, 1)) {
    return y;
  }
  return is_neutral(x, y, 1) ? x : binary("mul", x, y);
}

Var operator/(Var x, Var y) {
  return is_neutral(x, y, 1) ? x : binary("real_div", x, y);
}

Var mod(Var x, Var y) {
  // Right whichever sign a device gives the remainder.
  const Var rest = binary("mod", x, y);
  const Var is_opposed = known_number(y) > 0
                             ? less(rest, 0)
                             : (less(rest, 0) & greater(y, 0)) | (greater(rest, 0) & less(y, 0));
  return where(is_opposed, rest + y, rest);
}

Var log(Var x) {
  return x.builder().op("log", {{"x", x}, {"epsilon", like(x, 0)}});
}

Var rsqrt(Var x) {
  return x.builder().op("rsqrt", {{"x", x}, {"epsilon", like(x, 0)}});
}

Var clamp(Var x, double low, double high) {
  if (!is_float(x.dtype()) || !(low < high)) {
    return minimum(maximum(x, low), high);
  }
  return x.builder().op("clip", {{"x", x}, {"alpha", like(x, low)}, {"beta", like(x, high)}});
}

Var where(Var condition, Var a, Var b) {
  // coremltools takes the result's shape from `a` and `b` alone.
  if (adds_axes(condition.shape(), a.shape(), b.shape())) {
    if (a.dtype() == DType::Bool) {
      return (condition & a) | ((!condition) & b);
    }
    a = binary("sub", a, cast(condition, a.dtype()) * 0);
  }
  return a.builder().op("select", {{"cond", condition}, {"a", a}, {"b", b}});
}

Var reduce(std::string_view type, Var x, const Ints& axes, bool keeps_axes) {
  return axes.empty() ? x
                      : x.builder().op(type, {{"x", x}, {"axes", axes}, {"keep_dims", keeps_axes}});
}

Var conv_transpose(Builder& builder, std::vector<Given> arguments) {
  std::erase_if(arguments, [](const Given& given) { return given.name == "output_shape"; });
  const Var result = builder.op("conv_transpose", arguments);
  if (!result.type().is_static() || result.constant()) {
    return result;
  }
  arguments.emplace_back("output_shape", result.shape());
  return builder.op("conv_transpose", arguments);
}

void write_state(Var state, Var value) {
  Builder& builder = state.builder();
  if (value.constant()) {
    value = minimum(abs(builder.op("read_state", {{"input", state}})), 0) + value;
  }
  builder.results("write_state", {{"input", state}, {"data", value}});
}

Var safe_softplus(Var x) {
  return unary("relu", x) + log(exp(-abs(x)) + 1);
}

Var safe_log_sum_exp(Var x, const Ints& axes) {
  const Var peak = finite_peak(x, axes);
  return log(reduce("reduce_sum", exp(x - peak), axes)) + peak;
}

Var safe_log_softmax(Var x, int axis) {
  const Var shifted = x - reduce("reduce_max", x, {axis});
  return shifted - log(reduce("reduce_sum", exp(shifted), {axis}));
}

Var overflow_scale(Var x, const Ints& axes, double epsilon) {
  // The floor keeps a row of zeros from giving 0 / 0, and brings epsilon's share to 1 or less.
  constexpr double kLeastNormalHalf = 0x1p-14;
  return maximum(reduce("reduce_max", abs(x), axes),
                 std::max(std::sqrt(epsilon), kLeastNormalHalf));
}

Var safe_rms_norm(Var x, const Ints& axes, double epsilon) {
  const Var scale = overflow_scale(x, axes, epsilon);
  const Var scaled = x / scale;
  const Var share = std::sqrt(epsilon) / scale;
  return scaled * rsqrt(reduce("reduce_mean", scaled * scaled, axes) + share * share);
}

}  // namespace aneroid::expr
