#include <cmath>

#include "analysis/layers.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

constexpr int kReportedOn = 16;

bool fills_whole_mebibytes(const Graph& graph, const Op& op) {
  constexpr double kMebibyte = 1 << 20;
  constexpr double kNear = 16 << 10;
  const std::optional<ValueId> weight = weight_of(graph, op);
  const double inputs = graph.contraction(op);
  if (!weight || graph.function.constant(*weight) == nullptr || inputs == 0) {
    return false;
  }
  const double bytes = std::ceil(graph.elements(*weight) / inputs / 16) * inputs * 2;
  return bytes > kMebibyte / 2 &&
         std::abs(bytes - std::round(bytes / kMebibyte) * kMebibyte) <= kNear;
}

void check_weight_stride(Subject& subject) {
  const Ops ops = subject.eligible_ops({"linear", "conv", "matmul"}, [&](const Op& op) {
    return fills_whole_mebibytes(subject.graph, op);
  });
  if (!ops.empty() && subject.target.chip->generation == kReportedOn) {
    subject.report(ops, fmt::format("{} gives each core a multiple of 1 MiB of weights, which is "
                                    "said to stream at a third of the rate on an M4.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule weight_stride() {
  return {
      .id = "weight-stride",
      .title = "A layer's weights have a size that streams slowly",
      .explanation =
          "Where each of the engine's 16 cores gets within 16 KiB of a multiple of 1 MiB of fp16 "
          "weights, as for a 2048x4096 projection, streaming is said to fall from about 50 to 18 "
          "GB/s on an M4. The report is second-hand, and an M2 Pro and an M5 Pro run such sizes "
          "at full rate.",
      .remedy = "Split the layer, so that each piece has another size.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::Anecdote,
      .sources = {"https://github.com/kasper0406/stablehlo-coreml/pull/110"},
      .check = check_weight_stride,
  };
}

}  // namespace aneroid::rules
