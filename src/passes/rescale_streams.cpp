#include "passes/rescale_streams.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <numeric>
#include "analysis/patterns.h"
#include "ir/core_ml_facts.h"
#include "passes/building.h"

namespace aneroid::passes {
namespace {

/// Past this many halvings, the ordinary values of a stream would lose their bits.
constexpr int kMostHalvings = 8;
/// fp16's normal numbers have exponents within this of 0.
constexpr int kNormalExponent = 14;
/// A tensor that stays below this has few normal numbers.
constexpr double kFaintPeak = 0x1p-10;

/// The least k for which `peak` / 2^k is safe.
int least_exponent(double peak) {
  return peak > 0 ? static_cast<int>(std::ceil(std::log2(peak / kLargestSafe))) : 0;
}

/// What `op` multiplies by, if that is one known number.
std::optional<double> factor_of(const Graph& graph, const Op& op) {
  if (op.type == "real_div") {
    const std::optional<double> divisor = scalar_of(graph, op, "y");
    return divisor ? std::optional(1 / *divisor) : std::nullopt;
  }
  if (op.type != "mul") {
    return std::nullopt;
  }
  const std::optional<double> factor = scalar_of(graph, op, "y");
  return factor ? factor : scalar_of(graph, op, "x");
}

/// Whether scaling all of its data alike scales its result so.
bool is_homogeneous(const Op& op) {
  return (carries_mask(op) && op.type != "mul" && op.type != "fill_like") ||
         is_one_of(op, {"maximum", "relu", "leaky_relu", "abs", "reduce_sum", "reduce_mean",
                        "reduce_max", "reduce_min", "avg_pool", "max_pool"});
}

/// `x` times 2^exponent, by factors that fp16 holds.
Var times_power(Var x, int exponent) {
  while (exponent != 0) {
    const int part = std::clamp(exponent, -kNormalExponent, kNormalExponent);
    x = x * std::ldexp(1, part);
    exponent -= part;
  }
  return x;
}

/// The values that sums and moves join, such as a residual stream with the results that are added
/// to it. Another input may make one grow where this one did not, so each stream has one scale.
class Streams {
 public:
  Streams(const Graph& graph, const Flow& flow, const ObservedRanges& ranges)
      : parents_(graph.function.values.size()), exponents_(parents_.size()) {
    const Function& function = graph.function;
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Op& op : function.body.ops) {
      if (op.outputs.size() == 1 && is_homogeneous(op) && !flow.may_be_mask(op.outputs[0])) {
        for_each_operand(op, [&](ValueId id) {
          if (is_float(function[id].type.dtype) && flow.follows_layer(id)) {
            parents_[root(op.outputs[0])] = root(id);
          }
        });
      }
    }
    for (const Op& op : function.body.ops) {
      if (starts_large_stream(graph, flow, ranges, op)) {
        int& exponent = exponents_[root(op.outputs[0])];
        exponent = std::max(exponent, least_exponent(peak_in(ranges, function.name_of(op))));
      }
    }
    for (size_t i = 0; i < parents_.size(); ++i) {
      exponents_[i] = exponents_[root(static_cast<ValueId>(i))];
    }
  }

  /// 0 unless its stream grows too large somewhere.
  int exponent_of(ValueId id) const { return exponents_[static_cast<size_t>(id)]; }

 private:
  size_t root(ValueId id) {
    auto at = static_cast<size_t>(id);
    while (parents_[at] != at) {
      at = parents_[at] = parents_[parents_[at]];
    }
    return at;
  }

  std::vector<size_t> parents_;
  std::vector<int> exponents_;
};

class StreamRescaling {
 public:
  StreamRescaling(const Function& function, const ObservedRanges& ranges)
      : graph_(function), streams_(graph_, Flow(graph_), ranges), ranges_(ranges) {}

  /// The result is the true value. Where nothing but rescaled ops read it, it goes unused.
  Replacement replace(Builder& builder, const Op& op) {
    if (op.is_constant() || op.outputs.size() != 1 || !is_real(op.outputs[0]) || !is_wanted(op)) {
      return std::nullopt;
    }
    const int target = target_of(op);
    const std::optional<Scaled> result =
        target <= kMostHalvings ? rescaled(builder, op, target) : std::nullopt;
    if (!result) {
      return std::nullopt;
    }
    const Var held = times_power(result->value, result->exponent - target);
    builder.refine(held, builder[op.outputs[0]].shape());
    if (target != 0) {
      scaled_.emplace(op.outputs[0], Scaled{held, target});
    }
    return Vars{times_power(held, target)};
  }

 private:
  /// The true value is `value` times 2^exponent.
  struct Scaled {
    Var value;
    int exponent = 0;
  };

  bool is_real(ValueId id) const { return is_float(graph_.function[id].type.dtype); }
  double peak(ValueId id) const { return peak_in(ranges_, graph_.function[id].name); }
  int exponent_of(ValueId id) const { return scaled_.contains(id) ? scaled_.at(id).exponent : 0; }

  bool has_odd_factor(const Op& op) const {
    const double size = std::abs(std::log2(std::abs(factor_of(graph_, op).value_or(1))));
    return size > kNormalExponent + 1 && size < 2 * kNormalExponent && peak(op.outputs[0]) > 0;
  }

  bool is_wanted(const Op& op) const {
    bool reads_scaled = false;
    for_each_operand(op, [&](ValueId id) { reads_scaled |= scaled_.contains(id); });
    // Scaling a table that is looked up would store it again.
    const bool is_table = has_trait(op, kGathers) && graph_.is_constant(op, "x");
    return reads_scaled || has_odd_factor(op) ||
           (streams_.exponent_of(op.outputs[0]) > 0 && !is_table);
  }

  int target_of(const Op& op) const {
    const double largest = peak(op.outputs[0]);
    bool is_faint = has_odd_factor(op);
    for_each_operand(op, [&](ValueId id) { is_faint |= exponent_of(id) < 0; });
    if (is_faint && largest > 0 && largest < kFaintPeak) {
      return std::max(std::ilogb(largest), -2 * kNormalExponent);
    }
    return std::max(least_exponent(largest), streams_.exponent_of(op.outputs[0]));
  }

  Var held_at(Builder& builder, ValueId id, int exponent) const {
    const Scaled own = scaled_.contains(id) ? scaled_.at(id) : Scaled{builder[id]};
    return times_power(own.value, own.exponent - exponent);
  }

  std::optional<Scaled> rescaled(Builder& builder, const Op& op, int target) const {
    if (const std::optional<double> factor = factor_of(graph_, op);
        factor && std::isnormal(*factor) && graph_.shape(op, "y").empty()) {
      return by_number(builder, *op.input("x"), *factor, target);
    }
    if (is_one_of(op, {"mul", "real_div", "matmul"})) {
      return product(builder, op, target);
    }
    if (is_one_of(op, {"layer_norm", "instance_norm"})) {
      return norm(builder, op);
    }
    // Floats that are made of integers or read from a list have nothing to scale beforehand.
    bool reads_floats = false;
    for_each_operand(op, [&](ValueId id) {
      reads_floats |= is_real(id) && graph_.function[id].type.is_tensor();
    });
    return reads_floats && (is_homogeneous(op) || has_trait(op, kLayer))
               ? std::optional(alike(builder, op, target))
               : std::nullopt;
  }

  /// The factor's own exponent joins the scale, as far as the result leaves room.
  Scaled by_number(Builder& builder, ValueId x, double factor, int target) const {
    const int own = exponent_of(x);
    const int shift = std::ilogb(factor) + own - target;
    const int now = std::clamp(shift, 1 - kNormalExponent, kNormalExponent);
    return {held_at(builder, x, own) * std::ldexp(factor, now - std::ilogb(factor)),
            target + shift - now};
  }

  /// Exponents add, and the larger factor is scaled further if the result needs it.
  Scaled product(Builder& builder, const Op& op, int target) const {
    const ValueId x = *op.input("x");
    const ValueId y = *op.input("y");
    const bool divides = op.type == "real_div";
    const int natural = exponent_of(x) + (divides ? -exponent_of(y) : exponent_of(y));
    const int least = target > 0 ? target : least_exponent(peak(op.outputs[0]));
    const int more = std::max(least - natural, 0);
    const bool scales_x = divides || peak(x) >= peak(y);
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {"x", held_at(builder, x, exponent_of(x) + (scales_x ? more : 0))});
    set_argument(arguments, {"y", held_at(builder, y, exponent_of(y) + (scales_x ? 0 : more))});
    return {builder.op(op.type, arguments), natural + more};
  }

  std::optional<Scaled> norm(Builder& builder, const Op& op) const {
    const ValueId x = *op.input("x");
    const int exponent = exponent_of(x);
    if (exponent <= 0) {
      return std::nullopt;
    }
    const double epsilon =
        std::ldexp(scalar_of(graph_, op, "epsilon").value_or(1e-5), -2 * exponent);
    const Var held = held_at(builder, x, exponent);
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {"x", held});
    set_argument(arguments, {"epsilon", like(held, std::max(epsilon, 0x1p-24))});
    return Scaled{builder.op(op.type, arguments)};
  }

  /// A layer's input and bias are scaled, so that its weight may stay shared or compressed.
  Scaled alike(Builder& builder, const Op& op, int target) const {
    const auto holds_data = [&](const Given& argument, const Var& value) {
      return is_real(value.id()) && argument.name != "weight" && argument.name != "alpha";
    };
    std::vector<Given> arguments = arguments_of(builder, op);
    int exponent = target;
    for (const Given& argument : arguments) {
      for (const Var& value : argument.values) {
        if (holds_data(argument, value) && !graph_.uses.is_constant(value.id())) {
          exponent = std::max(exponent, exponent_of(value.id()));
        }
      }
    }
    for (Given& argument : arguments) {
      for (Var& value : argument.values) {
        value = holds_data(argument, value) ? held_at(builder, value.id(), exponent) : value;
      }
    }
    return {builder.op(op.type, arguments), exponent};
  }

  Graph graph_;
  Streams streams_;
  const ObservedRanges& ranges_;
  std::map<ValueId, Scaled> scaled_;
};

}  // namespace

bool starts_large_stream(const Graph& graph, const Flow& flow, const ObservedRanges& ranges,
                         const Op& op) {
  const bool is_layer = has_trait(op, kLayer);
  if (op.outputs.size() != 1 ||
      !(is_layer || is_one_of(op, {"add", "sub", "mul", "real_div", "reduce_sum"}))) {
    return false;
  }
  const ValueId id = op.outputs[0];
  const int exponent = least_exponent(peak_in(ranges, graph.function[id].name));
  // A power of two is how a stream that was rescaled before gets its true size back.
  int ignored = 0;
  const bool is_restored =
      std::frexp(factor_of(graph, op).value_or(0), &ignored) == 0.5 &&
      std::ranges::none_of(graph.uses.users(id), [](const Op* user) {
        return has_trait(*user, kLayer) || is_one_of(*user, {"add", "sub", "layer_norm"});
      });
  return exponent > 0 && exponent <= kMostHalvings && flow.follows_layer(id) && !is_restored &&
         (is_layer || !flow.may_be_mask(id));
}

int rescale_streams(Function& function, const ObservedRanges& ranges) {
  // What is made inside one block cannot be used from another.
  if (std::ranges::any_of(function.body.ops, [](const Op& op) { return !op.blocks.empty(); })) {
    return 0;
  }
  StreamRescaling rescaling(function, ranges);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return rescaling.replace(builder, op); });
}

}  // namespace aneroid::passes
