#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool has_batch_and_computed_weights(const Graph& graph, const Op& op) {
  const Shape& shape = graph.result_shape(op);
  return !graph.is_constant(op, "weight") && !shape.empty() && shape[0] > 1;
}

void check_runtime_weights(Subject& subject) {
  const Ops ops = subject.eligible_ops(
      {"conv"}, [&](const Op& op) { return has_batch_and_computed_weights(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} has computed weights and a batch of {}, which crashed the "
                                    "Neural Engine's compiler on an M1.{}",
                                    subject.name(*ops[0]), subject.graph.result_shape(*ops[0])[0],
                                    likewise(ops.size())));
  }
}

}  // namespace

Rule runtime_weights() {
  return {
      .id = "runtime-weights",
      .title = "A convolution with computed weights has a batch",
      .explanation =
          "On an M1, a convolution whose weights are computed at run time crashed the compiler at "
          "a batch of 2 or more. This was seen through private interfaces and not through Core "
          "ML, so it is a note.",
      .remedy = "Use `matmul`.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kAneGuide},
      .check = check_runtime_weights,
  };
}

}  // namespace aneroid::rules
