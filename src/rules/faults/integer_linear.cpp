#include "rules/catalogue.h"
#include "rules/patterns.h"

namespace aneroid::rules {
namespace {

bool is_of_integers(const Graph& graph, const Op& op) {
  return dtype_of(graph, op, "x") == DType::I32;
}

void check(Subject& subject) {
  const Ops ops =
      subject.ops({"linear"}, [&](const Op& op) { return is_of_integers(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} is a linear of integers, which is reported to fail at load.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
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
      .check = check,
  };
}

}  // namespace aneroid::rules
