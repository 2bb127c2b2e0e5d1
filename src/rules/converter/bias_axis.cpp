#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

bool is_fused_addition(const Graph& graph, const Op& op) {
  const Op* linear = producer_of(graph, op, "x", "linear");
  const Shape& shape = graph.result_shape(op);
  const std::vector<std::string_view> words = split(graph.function.name_of(op), '_');
  const bool is_addition = std::ranges::any_of(
      words, [](std::string_view word) { return word == "add" || word == "sub"; });
  return is_addition && linear != nullptr && linear->input("bias") &&
         producer_of(graph, *linear, "x", "transpose") != nullptr &&
         Graph::from_end(shape, 1) > 1 && Graph::from_end(shape, 1) == Graph::from_end(shape, 2);
}

void check_bias_axis(Subject& subject) {
  const Ops ops = subject.ops({"transpose"},
                              [&](const Op& op) { return is_fused_addition(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} is `W @ x + b` fused into a linear, which adds `b` down "
                                    "the columns. That is wrong unless `b` was a column.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule bias_axis() {
  return {
      .id = "bias-axis",
      .title = "A bias may have been fused along the wrong axis",
      .explanation =
          "coremltools fuses `W @ x + b` into a transposed `linear`, which adds `b` down the "
          "columns where PyTorch adds it along the rows. If the result is square, the file cannot "
          "tell whether that was meant: it is right only if `b` was a column. The fusion is "
          "recognised by a transpose that bears the name of the addition.",
      .remedy =
          "Compare with PyTorch using `aneroid verify`. If it differs, remove the pass "
          "`common::fuse_matmul_weight_bias`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/pull/2801"},
      .check = check_bias_axis,
  };
}

}  // namespace aneroid::rules
