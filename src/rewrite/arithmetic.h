#pragma once

#include "rewrite/builder.h"

// Elementwise ops and reductions, written as formulas. Operands broadcast, and must have one
// dtype; a plain number takes the dtype of the other side.

namespace aneroid::expr {

/// `value` as a constant of the dtype of `x`.
Var like(Var x, double value);
/// The value of `x`, if it is a constant of one element.
std::optional<double> known_number(Var x);

Var cast(Var x, DType dtype);
/// An op whose one parameter is `x`, such as "exp".
Var unary(std::string_view type, Var x);
/// An op whose parameters are `x` and `y`, such as "maximum".
Var binary(std::string_view type, Var x, Var y);
inline Var binary(std::string_view type, Var x, double y) {
  return binary(type, x, like(x, y));
}

Var operator+(Var x, Var y);
Var operator-(Var x, Var y);
Var operator*(Var x, Var y);
Var operator/(Var x, Var y);
inline Var operator+(Var x, double y) {
  return x + like(x, y);
}
inline Var operator-(Var x, double y) {
  return x - like(x, y);
}
inline Var operator*(Var x, double y) {
  return x * like(x, y);
}
inline Var operator/(Var x, double y) {
  return x / like(x, y);
}
inline Var operator-(double x, Var y) {
  return like(y, x) - y;
}
inline Var operator/(double x, Var y) {
  return like(y, x) / y;
}
inline Var operator-(Var x) {
  return x * -1;
}

/// Of booleans.
inline Var operator&(Var x, Var y) {
  return binary("logical_and", x, y);
}
inline Var operator|(Var x, Var y) {
  return binary("logical_or", x, y);
}
inline Var operator!(Var x) {
  return unary("logical_not", x);
}

template <typename Y>
Var less(Var x, Y y) {
  return binary("less", x, y);
}
template <typename Y>
Var at_most(Var x, Y y) {
  return binary("less_equal", x, y);
}
template <typename Y>
Var greater(Var x, Y y) {
  return binary("greater", x, y);
}
template <typename Y>
Var at_least(Var x, Y y) {
  return binary("greater_equal", x, y);
}
template <typename Y>
Var equal(Var x, Y y) {
  return binary("equal", x, y);
}
template <typename Y>
Var unequal(Var x, Y y) {
  return binary("not_equal", x, y);
}
template <typename Y>
Var maximum(Var x, Y y) {
  return binary("maximum", x, y);
}
template <typename Y>
Var minimum(Var x, Y y) {
  return binary("minimum", x, y);
}
/// Both round towards minus infinity, as in Python.
template <typename Y>
Var floor_div(Var x, Y y) {
  return binary("floor_div", x, y);
}
Var mod(Var x, Var y);
inline Var mod(Var x, double y) {
  return mod(x, like(x, y));
}

inline Var abs(Var x) {
  return unary("abs", x);
}
inline Var exp(Var x) {
  return unary("exp", x);
}
inline Var sqrt(Var x) {
  return unary("sqrt", x);
}
inline Var floor(Var x) {
  return unary("floor", x);
}
/// Without the epsilon that MIL adds by default.
Var log(Var x);
Var rsqrt(Var x);
Var clamp(Var x, double low, double high);

Var where(Var condition, Var a, Var b);
inline Var where(Var condition, Var a, double b) {
  return where(condition, a, like(a, b));
}
inline Var where(Var condition, double a, Var b) {
  return where(condition, like(b, a), b);
}

/// An op such as "reduce_sum" over `axes`; `x` itself if there are none.
Var reduce(std::string_view type, Var x, const Ints& axes, bool keeps_axes = true);

/// A `conv_transpose` that states its `output_shape` where that is fixed, as coremltools' do.
Var conv_transpose(Builder& builder, std::vector<Given> arguments);

/// Stores `value` in `state`. A constant is first added to zeros made from the state, since Core ML
/// is reported to crash while it loads a program that writes one (rule constant-state).
void write_state(Var state, Var value);

// Forms that cannot overflow in fp16 unless their result does.

/// log(1 + e^x).
Var safe_softplus(Var x);
/// log(sum(e^x)), keeping the axes.
Var safe_log_sum_exp(Var x, const Ints& axes);
Var safe_log_softmax(Var x, int axis);
/// What to divide `x` by so that no square along `axes` exceeds 1, nor `epsilon` scaled with them.
Var overflow_scale(Var x, const Ints& axes, double epsilon);
/// x / sqrt(mean(x^2) + epsilon).
Var safe_rms_norm(Var x, const Ints& axes, double epsilon);

}  // namespace aneroid::expr
