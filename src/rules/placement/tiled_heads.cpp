#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check(Subject& subject) {
  const Graph& graph = subject.graph;
  const auto attends = [](const Op* op) {
    return is_one_of(*op, {"scaled_dot_product_attention", "matmul", "transpose"});
  };
  const auto merges_heads = [&](const Op* op) {
    return op->type == "reshape" && graph.result_shape(*op).size() < 5 && !op->outputs.empty() &&
           std::ranges::any_of(graph.uses.users(op->outputs[0]), attends);
  };
  const Ops ops = subject.eligible_ops({"tile"}, [&](const Op& op) {
    return graph.result_shape(op).size() == 5 && subject.forecast_of(op).unit == Unit::Ane &&
           std::ranges::any_of(graph.uses.users(op.outputs[0]), merges_heads);
  });
  double ms = 0;
  for (const Op* op : ops) {
    ms += subject.forecast_of(*op).ms;
  }
  if (!ops.empty()) {
    subject
        .report(ops, fmt::format("{} repeats keys or values as {}.{} Forecast: {} per call.",
                                 subject.name(*ops[0]), to_string(graph.result_shape(*ops[0])),
                                 likewise(ops.size()), roughly(ms)))
        .cost_ms = ms;
  }
}

}  // namespace

Rule tiled_heads() {
  return {
      .id = "tiled-heads",
      .title = "Keys and values are copied for each query head",
      .explanation =
          "Grouped-query attention written with `repeat_interleave` copies the whole cache "
          "through a rank-5 tensor on every call. Removing that, and decomposing attention, made "
          "ExecuTorch's static Llama 10 to 15% faster.",
      .remedy =
          "Fold the query heads of a group into the axis of rows, and multiply by the keys as "
          "they are.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/pull/16144", sources::kStaticLlama},
      .check = check,
  };
}

}  // namespace aneroid::rules
