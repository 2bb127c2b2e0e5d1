#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool divides_by_own_maximum(const Graph& graph, const Op& op) {
  const Op* maximum = producer_of(graph, op, "y", "reduce_max");
  const Op* magnitude = maximum != nullptr ? producer_of(graph, *maximum, "x", "abs") : nullptr;
  return magnitude != nullptr && magnitude->input("x") == op.input("x") &&
         std::ranges::any_of(graph.uses.users(op.outputs[0]), [](const Op* user) {
           return is_one_of(*user, {"square", "mul", "pow"});
         });
}

void check_rms_norm_rescale(Subject& subject) {
  const Ops ops = subject.ops(
      {"real_div"}, [&](const Op& op) { return divides_by_own_maximum(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} divides a row by its largest magnitude before squaring, so "
                                    "a row of zeros gives NaN.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule rms_norm_rescale() {
  return {
      .id = "rms-norm-rescale",
      .title = "RMSNorm divides by its row's maximum",
      .explanation =
          "To avoid overflow, coremltools lowers `rms_norm` by first dividing each row by its "
          "largest magnitude. A row of zeros, such as padding, then gives NaN, and epsilon is "
          "multiplied by the square of that magnitude, which was 4 to 6% of error in one model.",
      .remedy = "Write the norm from primitive ops, or compile the .pt2 with `aneroid compile`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/issues/2821"},
      .check = check_rms_norm_rescale,
  };
}

}  // namespace aneroid::rules
