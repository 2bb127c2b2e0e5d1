// Elementwise ops of one tensor, activations among them.
#include <algorithm>
#include <numbers>

#include "ops/array.h"
#include "ops/families.h"

namespace aneroid::ops {
namespace {

template <typename T, typename Apply>
Results map_as(const OpCall& call, Apply apply) {
  const Array<T> x(call.tensor("x"));
  Array<T> y(x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    y[i] = apply(x[i]);
  }
  return {y.tensor()};
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::log1p(std::exp(-std::abs(x))) + larger(x, 0.0);
}

double clamp(double x, double low, double high) {
  return smaller(larger(x, low), high);
}

/// y = f(x). Integers go through `exact` if there is one, since a double cannot hold every int64.
struct Plain {
  std::string_view name;
  double (*real)(double);
  int64_t (*exact)(int64_t) = nullptr;
};

int64_t unchanged(int64_t x) {
  return x;
}

const std::vector<Plain> plain_ops = {
    {"abs", [](double x) { return std::abs(x); },
     [](int64_t x) { return x < 0 ? subtract(0, x) : x; }},
    {"acos", [](double x) { return std::acos(x); }},
    {"asin", [](double x) { return std::asin(x); }},
    {"atan", [](double x) { return std::atan(x); }},
    {"atanh", [](double x) { return std::atanh(x); }},
    {"ceil", [](double x) { return std::ceil(x); }, unchanged},
    {"cos", [](double x) { return std::cos(x); }},
    {"cosh", [](double x) { return std::cosh(x); }},
    {"erf", [](double x) { return std::erf(x); }},
    {"exp", [](double x) { return std::exp(x); }},
    {"exp2", [](double x) { return std::exp2(x); }},
    {"floor", [](double x) { return std::floor(x); }, unchanged},
    {"logical_not", [](double x) { return x == 0 ? 1.0 : 0.0; }},
    {"relu", [](double x) { return larger(x, 0.0); },
     [](int64_t x) { return larger<int64_t>(x, 0); }},
    {"relu6", [](double x) { return clamp(x, 0, 6); }},
    {"round", [](double x) { return std::nearbyint(x); }, unchanged},
    {"sigmoid", sigmoid},
    {"sign", [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }},
    {"silu", [](double x) { return x * sigmoid(x); }},
    {"sin", [](double x) { return std::sin(x); }},
    {"sinh", [](double x) { return std::sinh(x); }},
    {"softplus", softplus},
    {"softsign", [](double x) { return x / (1 + std::abs(x)); }},
    {"sqrt", [](double x) { return std::sqrt(x); }},
    {"square", [](double x) { return x * x; }, [](int64_t x) { return multiply(x, x); }},
    {"tan", [](double x) { return std::tan(x); }},
    {"tanh", [](double x) { return std::tanh(x); }},
};

Results evaluate_plain(const OpCall& call) {
  const Plain& op = *std::ranges::find(plain_ops, call.op.type, &Plain::name);
  return op.exact != nullptr && !is_float(call.type("x").dtype) ? map_as<int64_t>(call, op.exact)
                                                                : map_as<double>(call, op.real);
}

/// y = f(x, alpha, beta). Each of the two is one value, or one per channel.
struct Tuned {
  std::string_view name;
  std::string_view parameters;
  double (*real)(double x, double alpha, double beta);
};

const std::vector<Tuned> tuned_ops = {
    {"clamped_relu", "x alpha! beta!",
     [](double x, double alpha, double beta) { return smaller(x < 0 ? alpha * x : x, beta); }},
    {"clip", "x alpha! beta!", clamp},
    {"elu", "x alpha!",
     [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; }},
    {"leaky_relu", "x alpha!",
     [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }},
    {"linear_activation", "x alpha! beta?!",
     [](double x, double alpha, double beta) { return alpha * x + beta; }},
    {"prelu", "x alpha!", [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }},
    {"scaled_tanh", "x alpha! beta!",
     [](double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }},
    {"sigmoid_hard", "x alpha! beta!",
     [](double x, double alpha, double beta) { return clamp(alpha * x + beta, 0, 1); }},
    {"softplus_parametric", "x alpha! beta!",
     [](double x, double alpha, double beta) { return alpha * softplus(beta * x); }},
    {"threshold", "x alpha!", [](double x, double alpha, double) { return larger(x, alpha); }},
    {"thresholded_relu", "x alpha!",
     [](double x, double alpha, double) { return x < alpha ? 0 : x; }},
};

bool is_per_channel(const OpCall& call) {
  return call.op.type == "prelu" || call.op.type == "softplus_parametric";
}

Types infer_tuned(const OpCall& call) {
  for (const std::string_view parameter : {"alpha", "beta"}) {
    if (is_per_channel(call)) {
      check_shape(call, parameter, {shape_of_rank(call, "x", 2)[1]});
    } else if (call.has(parameter)) {
      same_size(element_count(call.shape(parameter)), 1, "the sizes of a coefficient and a scalar");
    }
  }
  return like_x(call);
}

Results evaluate_tuned(const OpCall& call) {
  if (call.op.type == "clip" && is_integer(call.type("x").dtype) &&
      is_integer(call.type("alpha").dtype)) {
    return map_as<int64_t>(call, [low = call.integer("alpha"), high = call.integer("beta")](
                                     int64_t x) { return smaller(larger(x, low), high); });
  }
  const Tuned& op = *std::ranges::find(tuned_ops, call.op.type, &Tuned::name);
  const Reals x(call.tensor("x"));
  const Reals alpha(call.tensor("alpha"));
  const Reals beta = reals_or(call, "beta", alpha.size(), 0);
  const int64_t inner = is_per_channel(call) ? Lines(x.shape(), 1).inner : 1;
  Reals y(x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t channel = i / inner % alpha.size();
    y[i] = op.real(x[i], alpha[channel], beta[channel]);
  }
  return {y.tensor()};
}

Results map_shifted(const OpCall& call, double default_epsilon, double (*apply)(double)) {
  const double epsilon = call.real("epsilon", default_epsilon);
  return map_as<double>(call, [&](double x) { return apply(epsilon == 0 ? x : x + epsilon); });
}

Results evaluate_inverse(const OpCall& call) {
  return map_shifted(call, 1e-4, [](double x) { return 1 / x; });
}

Results evaluate_log(const OpCall& call) {
  return map_shifted(call, 1e-45, [](double x) { return std::log(x); });
}

Results evaluate_rsqrt(const OpCall& call) {
  return map_shifted(call, 1e-12, [](double x) { return 1 / std::sqrt(x); });
}

int gelu_mode(const OpCall& call) {
  return choice(call, "mode", {"exact", "tanh_approximation", "sigmoid_approximation"}, "exact");
}

Types infer_gelu(const OpCall& call) {
  gelu_mode(call);
  return like_x(call);
}

Results evaluate_gelu(const OpCall& call) {
  return map_as<double>(call, [mode = gelu_mode(call)](double x) {
    if (mode == 0) {
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    }
    const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    return x * sigmoid(mode == 1 ? 2 * cubic : 1.702 * x);
  });
}

Types infer_cast(const OpCall& call) {
  Type type = call.type("x");
  type.dtype = dtype_in(call, "dtype");
  require(type.dtype != DType::String && call.type("x").dtype != DType::String,
          "a string cannot be cast");
  return {type};
}

/// Also serves `cast`, since the caller converts each result to its type.
Results evaluate_identity(const OpCall& call) {
  if (const TensorList* list = call.operand("x").list) {
    return {*list};
  }
  return {call.tensor("x")};
}

}  // namespace

Family unary_ops() {
  Family family = {
      {"cast", Opset::Ios15, "x dtype!", infer_cast, evaluate_identity},
      {"gelu", Opset::Ios15, "x mode?!='EXACT'", infer_gelu, evaluate_gelu},
      {"identity", Opset::Ios15, "x", like_x, evaluate_identity},
      {"inverse", Opset::Ios15, "x epsilon?!=1.e-4", like_x, evaluate_inverse},
      {"log", Opset::Ios15, "x epsilon?!=1.e-45", like_x, evaluate_log},
      {"rsqrt", Opset::Ios15, "x epsilon?!=1.e-12", like_x, evaluate_rsqrt},
  };
  for (const Plain& op : plain_ops) {
    family.push_back({op.name, Opset::Ios15, "x", like_x, evaluate_plain});
  }
  for (const Tuned& op : tuned_ops) {
    family.push_back({op.name, Opset::Ios15, op.parameters, infer_tuned, evaluate_tuned});
  }
  return marked(std::move(family),
                {{kElementwise},
                 {kCasts, "cast"},
                 {kMovesData | kReshapes, "identity"},
                 {kRounds, "ceil floor round sign"},
                 {kSquashes, "cos sigmoid sin tanh"},
                 {kMagnifies, "acos asin atanh cos cosh exp exp2 log rsqrt sin sinh sqrt tan"}});
}

}  // namespace aneroid::ops
