#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// The `split` that feeds the linear that makes the argument `parameter`, or null.
const Op* split_behind(const Graph& graph, const Op& sum, std::string_view parameter) {
  const Op* linear = producer_of(graph, sum, parameter, "linear");
  return linear != nullptr ? producer_of(graph, *linear, "x", "split") : nullptr;
}

bool adds_partial_products(const Graph& graph, const Op& op) {
  const Op* split = split_behind(graph, op, "x");
  return split != nullptr && split == split_behind(graph, op, "y");
}

void check_split_inputs(Subject& subject) {
  const Ops ops = subject.eligible_ops(
      {"add"}, [&](const Op& op) { return adds_partial_products(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} adds the results of linears over pieces of one tensor, "
                                    "which is reported to run the compiler out of memory.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule split_inputs() {
  return {
      .id = "split-inputs",
      .title = "A linear is split along its inputs",
      .explanation =
          "ExecuTorch's maintainer found that cutting a layer's inputs into pieces and adding the "
          "partial results often ran the compiler out of memory, and was no faster. It is still "
          "the only way to keep a sum that is too long on the Neural Engine.",
      .remedy = "Split along the outputs instead.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::Anecdote,
      .sources = {sources::kStaticLlama},
      .check = check_split_inputs,
  };
}

}  // namespace aneroid::rules
