// Forms of softplus, log-sum-exp and log-softmax in which no exponential exceeds 1.
#include <cmath>

#include "repairs/catalogue.h"
#include "support/small_floats.h"

namespace aneroid::repairs {
namespace {

/// Whether `id` may pass `limit` in magnitude, with room for inputs half as large again.
bool may_reach(const Patient& patient, ValueId id, double limit) {
  const std::string& name = patient.function()[id].name;
  return patient.ranges == nullptr || !patient.ranges->contains(name) ||
         patient.ranges->at(name) * 1.5 > limit;
}

std::string apply_to_softplus(const Patient& patient) {
  constexpr double kCliff = 10.39;
  return done_to(
      patient.rewrite_named([&](Builder& builder, const Graph&, const Op& op) -> Replacement {
        const Var x = operand(builder, op, "x");
        if (op.type == "softplus") {
          return may_reach(patient, x.id(), kCliff) ? Replacement(Vars{safe_softplus(x)})
                                                    : std::nullopt;
        }
        const auto by_channel = [&](std::string_view name) {
          return along(cast(operand(builder, op, name), x.dtype()), 1, x.rank());
        };
        return Vars{safe_softplus(x * by_channel("beta")) * by_channel("alpha")};
      }),
      "rewrote softplus so that it cannot overflow");
}

std::string apply_to_log_sum_exp(const Patient& patient) {
  return done_to(
      patient.rewrite_named([&](Builder& builder, const Graph& graph, const Op& op) -> Replacement {
        const Var x = operand(builder, op, "x");
        const double terms =
            graph.elements(x.id()) / std::max(graph.elements(op.outputs.at(0)), 1.0);
        if (!may_reach(patient, x.id(), std::log(kHalfMax / terms))) {
          return std::nullopt;
        }
        Ints axes = graph.integers(op, "axes");
        axes = axes.empty() ? iota(0, x.rank()) : axes;
        const Var kept = safe_log_sum_exp(x, axes);
        return Vars{graph.integer(op, "keep_dims", 0) != 0
                        ? kept
                        : builder.op("squeeze", {{"x", kept}, {"axes", axes}})};
      }),
      "subtracted the maximum before summing exponentials");
}

/// `id` computed again with the log of the softmax that it is a rearrangement of.
Var with_log_softmax(Builder& builder, const Graph& graph, ValueId id) {
  const Op& op = *graph.uses.producer(id);
  if (op.type == "softmax") {
    const Var x = operand(builder, op, "x");
    return safe_log_softmax(x, axis_in(graph.integer(op, "axis", -1), x.rank()));
  }
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", with_log_softmax(builder, graph, operand(builder, op, "x").id())});
  return builder.op(op.type, arguments);
}

std::string apply_to_log_softmax(const Patient& patient) {
  return done_to(patient.rewrite_named([&](Builder& builder, const Graph& graph,
                                           const Op& op) -> Replacement {
    // Past this, the smallest probabilities lose their bits.
    constexpr double kLeastLog = 9.7;
    return may_reach(patient, op.outputs.at(0), kLeastLog)
               ? Replacement(Vars{with_log_softmax(builder, graph, operand(builder, op, "x").id())})
               : std::nullopt;
  }),
                 "took the log of a softmax without forming it");
}

}  // namespace

Repair stabilize_softplus() {
  return {.rule = "softplus-overflow", .grade = RepairGrade::Rounding, .apply = apply_to_softplus};
}
Repair stabilize_log_sum_exp() {
  return {
      .rule = "logsumexp-overflow", .grade = RepairGrade::Rounding, .apply = apply_to_log_sum_exp};
}
// The old form underflows in fp32 too, so no run of the original could vouch for this one.
Repair stabilize_log_softmax() {
  return {.rule = "log-of-softmax",
          .grade = RepairGrade::Rounding,
          .purpose = Repair::Purpose::Change,
          .apply = apply_to_log_softmax};
}

}  // namespace aneroid::repairs
