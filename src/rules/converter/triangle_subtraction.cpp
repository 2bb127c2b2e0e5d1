#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool subtracts_own_band(const Graph& graph, const Op& op) {
  const Op* band = producer_of(graph, op, "y", "band_part");
  return band != nullptr && band->input("x") == op.input("x");
}

void check_triangle_subtraction(Subject& subject) {
  const Ops ops =
      subject.ops({"sub"}, [&](const Op& op) { return subtracts_own_band(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(
        ops,
        fmt::format(
            "{} takes a triangle as `x - band_part(x)`, which is NaN wherever `x` is infinite.{}",
            subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule triangle_subtraction() {
  return {
      .id = "triangle-subtraction",
      .title = "A triangle is taken by subtraction, which turns infinities into NaN",
      .explanation =
          "coremltools 9.0 lowers `triu` and `tril` with an offset to the matrix less its other "
          "triangle. Where the matrix holds an infinity, as a causal mask does, the difference is "
          "NaN instead of 0.",
      .remedy = "Fill with a finite value, or select with a boolean mask.",
      .severity = Severity::Note,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/pull/2771"},
      .check = check_triangle_subtraction,
  };
}

}  // namespace aneroid::rules
