#include "analysis/patterns.h"
#include "ir/core_ml_facts.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool may_be_large(const Graph& graph, const Op& op) {
  const Op* clip = producer_of(graph, op, "x", "clip");
  const Op* minimum = producer_of(graph, op, "x", "minimum");
  std::optional<double> most;
  if (clip != nullptr || minimum != nullptr) {
    most = clip != nullptr ? scalar_of(graph, *clip, "beta") : scalar_of(graph, *minimum, "y");
  }
  return is_half(graph, op) && !(op.type == "softplus" && most && *most <= kSoftplusLimit);
}

void check_softplus_overflow(Subject& subject) {
  const Ops ops = subject.eligible_ops({"softplus", "softplus_parametric"}, [&](const Op& op) {
    return may_be_large(subject.graph, op);
  });
  if (!ops.empty()) {
    subject.report(
        ops, fmt::format("{} is reported to return 0 on the Neural Engine for inputs above 10.4.{}",
                         subject.name(*ops[0]), likewise(ops.size())));
  }
}

std::string apply_to_softplus(const RepairContext& context) {
  return done_to(
      context.rewrite_named([&](Builder& builder, const Graph&, const Op& op) -> Replacement {
        const Var x = operand(builder, op, "x");
        if (op.type == "softplus") {
          return Vars{safe_softplus(x)};
        }
        const auto by_channel = [&](std::string_view name) {
          return along(cast(operand(builder, op, name), x.dtype()), 1, x.rank());
        };
        return Vars{safe_softplus(x * by_channel("beta")) * by_channel("alpha")};
      }),
      "rewrote softplus so that it cannot overflow");
}

}  // namespace

Rule softplus_overflow() {
  return {
      .id = "softplus-overflow",
      .title = "`softplus` falls to 0 on the Neural Engine",
      .explanation =
          "In fp16 on the Neural Engine, `softplus`, and so Mish, returns 0 for inputs above "
          "about 10.4, where it should return the input. The CPU and GPU are right.",
      .remedy = "Write it as `relu(x) + log(1 + exp(-abs(x)))`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/apple/coremltools/issues/2687",
                  "https://github.com/apple/coremltools/pull/2725"},
      .check = check_softplus_overflow,
      .repairs = {{.grade = RepairGrade::Rounding, .apply = apply_to_softplus}},
  };
}

}  // namespace aneroid::rules
