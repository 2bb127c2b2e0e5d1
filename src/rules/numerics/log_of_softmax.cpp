#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool takes_half_softmax(const Graph& graph, const Op& op) {
  // An epsilon that fp16 can hold keeps the logarithm finite.
  constexpr double kLeastHalf = 0x1p-24;
  const auto x = op.input("x");
  const Op* softmax = x ? graph.uses.producer(before_moves(graph, *x), "softmax") : nullptr;
  return softmax != nullptr && is_half(graph, *softmax) &&
         scalar_of(graph, op, "epsilon").value_or(0) < kLeastHalf;
}

void check_log_of_softmax(Subject& subject) {
  const Ops ops =
      subject.ops({"log"}, [&](const Op& op) { return takes_half_softmax(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} is the log of an fp16 softmax, which is minus infinity for "
                                    "classes more than about 17 below the best.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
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

std::string apply_to_log_softmax(const RepairContext& context) {
  return done_to(
      context.rewrite_named([&](Builder& builder, const Graph& graph, const Op& op) -> Replacement {
        return Vars{with_log_softmax(builder, graph, operand(builder, op, "x").id())};
      }),
      "took the log of a softmax without forming it");
}

}  // namespace

Rule log_of_softmax() {
  return {
      .id = "log-of-softmax",
      .title = "`log_softmax` is computed as the log of an fp16 softmax",
      .explanation =
          "coremltools lowers `log_softmax` to `softmax` and `log`. In fp16 a probability under "
          "6e-8 is 0, so every class more than about 17 below the best one gets minus infinity.",
      .remedy = "Write it as `x - max - log(sum(exp(x - max)))`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/issues/2728"},
      .check = check_log_of_softmax,
      .repairs =
          {// The old form underflows in fp32 too, so no run of the original could vouch for this
           // one.
           {.grade = RepairGrade::Rounding,
            .purpose = Repair::Purpose::Change,
            .apply = apply_to_log_softmax}},
  };
}

}  // namespace aneroid::rules
