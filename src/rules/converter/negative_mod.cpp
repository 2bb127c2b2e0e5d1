#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool has_negative_constant(const Graph& graph, const Op& op) {
  bool found = false;
  for_each_operand(op, [&](ValueId id) {
    found = found || std::ranges::any_of(small_constant(graph, id), [](double v) { return v < 0; });
  });
  return found;
}

/// Whether the program looks at the remainder's sign, and so does not count on either.
bool is_corrected(const Graph& graph, const Op& op) {
  return std::ranges::any_of(graph.uses.users(op.outputs[0]),
                             [](const Op* user) { return user->type == "less"; });
}

void check_negative_mod(Subject& subject) {
  const Ops ops = subject.ops({"mod"}, [&](const Op& op) {
    return has_negative_constant(subject.graph, op) && !is_corrected(subject.graph, op);
  });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} takes a remainder with a negative operand, which on a device "
                               "has the dividend's sign and not the divisor's.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement floored_mod(Builder& builder, const Graph& /*graph*/, const Op& op) {
  return Vars{mod(operand(builder, op, "x"), operand(builder, op, "y"))};
}

}  // namespace

Rule negative_mod() {
  return {
      .id = "negative-mod",
      .title = "A remainder has a negative operand",
      .explanation =
          "coremltools folds `mod` as Python does, with the sign of the divisor, and its "
          "converters count on that. Devices are reported to keep the sign of the dividend, as C "
          "does. A `torch.roll` by a negative shift along a flexible axis then rolls nothing. Only "
          "constant operands are looked at.",
      .remedy = "Keep both operands from being negative.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/apple/coremltools/pull/2778",
                  "https://github.com/kasper0406/stablehlo-coreml/pull/70"},
      .check = check_negative_mod,
      .repairs = {{.purpose = Repair::Purpose::Change,
                   .apply = replacing(floored_mod, "gave remainders the divisor's sign")}},
  };
}

}  // namespace aneroid::rules
