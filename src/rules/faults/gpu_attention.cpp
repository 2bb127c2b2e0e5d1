#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// Between the largest scores reported right and those reported wrong.
constexpr double kManyScores = 7.5e6;

bool has_many_biased_scores(const Graph& graph, const Op& softmax) {
  const Op* sum = producer_of(graph, softmax, "x", "add");
  return sum != nullptr && dtype_of(graph, softmax, "x") == DType::F32 &&
         producer_of(graph, *sum, "x", "matmul") != nullptr &&
         Graph::product(graph.result_shape(softmax)) > kManyScores;
}

bool takes_transposed_softmax(const Graph& graph, const Op& matmul) {
  const Op* transpose = producer_of(graph, matmul, "y", "transpose");
  if (transpose != nullptr) {
    return producer_of(graph, *transpose, "x", "softmax") != nullptr;
  }
  return graph.integer(matmul, "transpose_y", 0) != 0 &&
         producer_of(graph, matmul, "y", "softmax") != nullptr;
}

void check_gpu_attention(Subject& subject) {
  if (!subject.target.allows_gpu() || !subject.target.reaches(26)) {
    return;
  }
  const Graph& graph = subject.graph;
  if (const Ops ops =
          subject.ops({"softmax"}, [&](const Op& op) { return has_many_biased_scores(graph, op); });
      !ops.empty()) {
    subject
        .report(
            ops,
            fmt::format(
                "{} takes biased fp32 scores of {}; as many are reported to be wrong on the GPU.{}",
                subject.name(*ops[0]), to_string(graph.result_shape(*ops[0])),
                likewise(ops.size())))
        .effect = Effect::WrongResult;
  }
  if (const Ops ops = subject.ops(
          {"matmul"}, [&](const Op& op) { return takes_transposed_softmax(graph, op); });
      !ops.empty()) {
    subject.report(ops, fmt::format("{} multiplies by a transposed attention matrix, which aborted "
                                    "the GPU's compiler in one model.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule gpu_attention() {
  return {
      .id = "gpu-attention",
      .title = "Attention has a form that has failed on the GPU",
      .explanation =
          "Two forms are on record under macOS 26. In fp32, matmul, bias and softmax over scores "
          "of [864, 4, 49, 49] gave wrong values, and a batch a tenth smaller did not. In a YOLO "
          "backbone, multiplying values by the transposed attention matrix aborted the GPU's "
          "compiler, though the block alone did not. What else they need is unknown, so these are "
          "notes.",
      .remedy =
          "Use `cpu_and_ne`, split the scores before the softmax, or use "
          "`scaled_dot_product_attention`.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2650",
                  "https://github.com/ultralytics/ultralytics/pull/25860"},
      .check = check_gpu_attention,
  };
}

}  // namespace aneroid::rules
