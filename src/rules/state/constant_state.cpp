#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_constant_state(Subject& subject) {
  const Ops ops = subject.ops({"write_state"}, [&](const Op& op) {
    return op.input("input") && subject.graph.is_constant(op, "data");
  });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("A constant is written to the state `{}`, which is reported to "
                                    "crash Core ML at load.{}",
                                    subject.function[*ops[0]->input("input")].name,
                                    likewise(ops.size(), "state")));
  }
}

Replacement computed_state(Builder& builder, const Graph& /*graph*/, const Op& op) {
  if (!operand(builder, op, "data").constant()) {
    return std::nullopt;
  }
  write_state(operand(builder, op, "input"), operand(builder, op, "data"));
  return Vars{};
}

}  // namespace

Rule constant_state() {
  return {
      .id = "constant-state",
      .title = "A constant is written to state",
      .explanation =
          "Core ML is reported to crash while it loads a program that stores a constant in a "
          "state, as a `zero_()` or a `fill_()` of a buffer does.",
      .remedy = "Compute the value from the state or from an input, or set the state in the app.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/kasper0406/stablehlo-coreml"},
      .check = check_constant_state,
      .repairs = {{.apply = replacing(computed_state, "computed the constant from the state")}},
  };
}

}  // namespace aneroid::rules
