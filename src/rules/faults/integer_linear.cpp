#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool is_of_integers(const Graph& graph, const Op& op) {
  return dtype_of(graph, op, "x") == DType::I32;
}

void check_integer_linear(Subject& subject) {
  const Ops ops =
      subject.ops({"linear"}, [&](const Op& op) { return is_of_integers(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} is a linear of integers, which is reported to fail at load.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement integer_matmul(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var x = operand(builder, op, "x");
  const Var weight = cast(operand(builder, op, "weight"), x.dtype());
  const Var rows = builder.op(
      "matmul",
      {{"x", with_rank(x, 2)}, {"y", weight}, {"transpose_x", false}, {"transpose_y", true}});
  const Var product = x.rank() == 1 ? squeeze(rows, 0) : rows;
  return Vars{op.input("bias") ? product + cast(operand(builder, op, "bias"), x.dtype()) : product};
}

}  // namespace

Rule integer_linear() {
  return {
      .id = "integer-linear",
      .title = "A `linear` has integer operands",
      .explanation =
          "coremltools 9.0 turns a product with a constant integer matrix into an int32 `linear`, "
          "for which Core ML fails to build a plan (error -14). An int32 `matmul` loads.",
      .remedy = "Compute in float and cast back, or use coremltools 9.1.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2575"},
      .check = check_integer_linear,
      .repairs = {{.apply = replacing(integer_matmul, "multiplied integers with matmul")}},
  };
}

}  // namespace aneroid::rules
