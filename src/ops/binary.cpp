// Elementwise ops of several tensors, which broadcast.
#include <algorithm>
#include <functional>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

/// With the sign of the dividend, as in C. coremltools folds constants as NumPy does, but devices
/// are reported to do this (apple/coremltools#2778, kasper0406/stablehlo-coreml#70).
double truncated_mod(double a, double b) {
  return std::fmod(a, b);
}

int64_t truncated_mod(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

double floor_div(double a, double b) {
  return std::floor(a / b);
}

int64_t floor_div(int64_t a, int64_t b) {
  const bool rounded_up = truncated_mod(a, b) != 0 && (a < 0) != (b < 0);
  return divide(a, b) - (rounded_up ? 1 : 0);
}

double power(double base, double exponent) {
  return std::pow(base, exponent);
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  int64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    result = (bits & 1U) != 0 ? multiply(result, base) : result;
    base = multiply(base, base);
  }
  return result;
}

struct Binary {
  std::string_view name;
  double (*real)(double, double);
  int64_t (*exact)(int64_t, int64_t);
  bool gives_bool = false;
};

template <typename Test>
Binary predicate(std::string_view name) {
  return {name, [](double a, double b) { return Test()(a, b) ? 1.0 : 0.0; },
          [](int64_t a, int64_t b) -> int64_t { return Test()(a, b); }, true};
}

const std::vector<Binary> binaries = {
    {"add", add, add},
    {"floor_div", floor_div, floor_div},
    {"maximum", larger<double>, larger<int64_t>},
    {"minimum", smaller<double>, smaller<int64_t>},
    {"mod", truncated_mod, truncated_mod},
    {"mul", multiply, multiply},
    {"pow", power, power},
    {"real_div", divide, divide},
    {"sub", subtract, subtract},
    predicate<std::equal_to<>>("equal"),
    predicate<std::greater<>>("greater"),
    predicate<std::greater_equal<>>("greater_equal"),
    predicate<std::less<>>("less"),
    predicate<std::less_equal<>>("less_equal"),
    predicate<std::logical_and<bool>>("logical_and"),
    predicate<std::logical_or<bool>>("logical_or"),
    predicate<std::not_equal_to<bool>>("logical_xor"),
    predicate<std::not_equal_to<>>("not_equal"),
};

const Binary& binary_of(const OpCall& call) {
  return *std::ranges::find(binaries, call.op.type, &Binary::name);
}

Types infer_binary(const OpCall& call) {
  const DType dtype = same_dtype(call, "x", "y");
  return {Type{binary_of(call).gives_bool ? DType::Bool : dtype,
               broadcast(call.shape("x"), call.shape("y"))}};
}

template <typename T>
Results combine(const OpCall& call, T (*apply)(T, T)) {
  Array<T> z(call.results[0].shape);
  const Array<T> x(broadcast_to(call.tensor("x"), z.shape()));
  const Array<T> y(broadcast_to(call.tensor("y"), z.shape()));
  for (int64_t i = 0; i < z.size(); ++i) {
    z[i] = apply(x[i], y[i]);
  }
  return {z.tensor()};
}

Results evaluate_binary(const OpCall& call) {
  const Binary& op = binary_of(call);
  return is_float(call.type("x").dtype) ? combine(call, op.real) : combine(call, op.exact);
}

Types infer_select(const OpCall& call) {
  return {Type{same_dtype(call, "a", "b"),
               broadcast(call.shape("cond"), broadcast(call.shape("a"), call.shape("b")))}};
}

template <typename T>
Results select_as(const OpCall& call) {
  Array<T> y(call.results[0].shape);
  const Ints condition(broadcast_to(call.tensor("cond").as(DType::Bool), y.shape()));
  const Array<T> a(broadcast_to(call.tensor("a"), y.shape()));
  const Array<T> b(broadcast_to(call.tensor("b"), y.shape()));
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = condition[i] != 0 ? a[i] : b[i];
  }
  return {y.tensor()};
}

Results evaluate_select(const OpCall& call) {
  return is_float(call.type("a").dtype) ? select_as<double>(call) : select_as<int64_t>(call);
}

}  // namespace

Family binary_ops() {
  Family family = {{"select", Opset::Ios15, "cond a b", infer_select, evaluate_select}};
  for (const Binary& op : binaries) {
    family.push_back({op.name, Opset::Ios15, "x y", infer_binary, evaluate_binary});
  }
  return marked(std::move(family), {{kElementwise},
                                    {kMovesData, "select"},
                                    {kRounds, "mod floor_div"},
                                    {kMagnifies, "pow real_div sub"}});
}

}  // namespace aneroid::ops
