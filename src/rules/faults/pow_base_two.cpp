#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool has_base_two(const Graph& graph, const Op& op) {
  return scalar_of(graph, op, "x") == 2.0 && !graph.is_constant(op, "y");
}

void check_pow_base_two(Subject& subject) {
  const Ops ops =
      subject.ops({"pow"}, [&](const Op& op) { return has_base_two(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} raises the constant 2 to a power, for which Core ML is "
                                    "reported to return the exponent squared.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement power_of_two(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var exponent = with_rank(operand(builder, op, "y"), builder[op.outputs.at(0)].rank());
  if (is_float(exponent.dtype())) {
    return Vars{unary("exp2", exponent)};
  }
  // Every power of two that int32 holds is exact in fp32. The quarter allows for exp2's last bit.
  return Vars{cast(unary("exp2", cast(exponent, DType::F32)) + 0.25, exponent.dtype())};
}

}  // namespace

Rule pow_base_two() {
  return {
      .id = "pow-base-two",
      .title = "`2 ** x` is computed as `x ** 2`",
      .explanation =
          "Given the constant base 2 and a computed exponent, Core ML is reported to square the "
          "exponent, in both precisions.",
      .remedy = "Write `exp(x * log(2))` or `exp2(x)`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2628"},
      .check = check_pow_base_two,
      .repairs = {{.grade = RepairGrade::Rounding,
                   .apply = replacing(power_of_two, "used exp2 for powers of two")}},
  };
}

}  // namespace aneroid::rules
