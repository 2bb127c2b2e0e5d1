#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

constexpr int64_t kLargeHead = 256;
constexpr int64_t kLongKeys = 2048;
constexpr int64_t kFailedKeys = 32768;

int64_t keys_of(const Graph& graph, const Op& op) {
  if (op.type != "softmax") {
    return Graph::from_end(graph.shape(op, "key"), 2);
  }
  // A softmax over classes feeds no product.
  const bool attends = std::ranges::any_of(graph.uses.users(op.outputs[0]), [](const Op* user) {
    return is_one_of(*user, {"matmul", "einsum"});
  });
  return attends ? Graph::from_end(graph.result_shape(op), 1) : 0;
}

void check_long_attention(Subject& subject) {
  const Graph& graph = subject.graph;
  const Ops large = subject.eligible_ops({"scaled_dot_product_attention"}, [&](const Op& op) {
    return Graph::from_end(graph.shape(op, "key"), 1) >= kLargeHead &&
           keys_of(graph, op) >= kLongKeys;
  });
  if (large.size() > 1) {
    subject.report(large,
                   fmt::format("{} are fused attention over keys of {}. Two such ops in one "
                               "function are reported to fail compilation.",
                               subject.names(large), to_string(graph.shape(*large[0], "key"))));
    return;
  }
  const Ops ops =
      subject.eligible_ops({"scaled_dot_product_attention", "softmax"},
                           [&](const Op& op) { return keys_of(graph, op) >= kFailedKeys; });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} attends to {} keys; {} are reported to fail compilation.{}",
                                    subject.name(*ops[0]), keys_of(graph, *ops[0]), kFailedKeys,
                                    likewise(ops.size())));
  }
}

}  // namespace

Rule long_attention() {
  return {
      .id = "long-attention",
      .title = "Attention is too large for the Neural Engine's compiler",
      .explanation =
          "Two or more fused attention ops with large heads and long keys in one function broke "
          "compilation, after which the whole model ran on the CPU with no error. Separately, "
          "attention over 8192 keys compiled and over 32768 did not. The first report gives no "
          "thresholds, so heads of 256 with 2048 keys are an estimate.",
      .remedy = "Decompose attention into matmul and softmax, and take long histories in pieces.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/kasper0406/stablehlo-coreml/pull/89",
                  "https://github.com/Pummelchen/NVMAI/issues/7"},
      .check = check_long_attention,
  };
}

}  // namespace aneroid::rules
