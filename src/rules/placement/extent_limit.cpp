#include "rules/placement/extent_limit.h"

#include <algorithm>

#include "ane/weights.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid {
namespace {

void check(Subject& subject) {
  const Ops ops = subject.blocked_by(Obstacle::Extent);
  if (ops.empty()) {
    return;
  }
  const Detour detour = detour_of(subject, ops);
  const Op& op = *detour.costliest;
  const std::vector<WideLayer> layers = find_wide_layers(subject.graph, *subject.target.chip);
  const auto layer = std::ranges::find(layers, &op, &WideLayer::op);
  const std::string cause =
      layer != layers.end()
          ? fmt::format(
                "{} has {} outputs; the Neural Engine takes at most {}, so it runs on the CPU.",
                subject.name(op), layer->outputs, layer->limit)
          : fmt::format("{} runs on the CPU: {}.", subject.name(op),
                        subject.forecast_of(op).support.reason);
  // Whatever the cost: a whole graph is reported to have failed to compile over one such axis.
  report_detour(subject, ops, detour, cause).severity = Severity::Warning;
}

}  // namespace

std::vector<WideLayer> find_wide_layers(const Graph& graph, const Chip& chip) {
  std::vector<WideLayer> layers;
  for_each_op(graph.function.body, [&](const Op& op) {
    const std::optional<ValueId> weight = weight_of(graph, op);
    const Shape& result = graph.result_shape(op);
    const int rank = static_cast<int>(result.size());
    const bool is_conv = op.type == "conv" && rank > 2 && graph.integer(op, "groups", 1) == 1;
    const bool is_matmul =
        op.type == "matmul" && weight == op.input("y") && graph.shape(op, "y").size() == 2;
    if (!weight || rank == 0 || (op.type != "linear" && !is_conv && !is_matmul)) {
      return;
    }
    const int axis = is_conv ? 1 : rank - 1;
    const int64_t limit = is_matmul ? extent_limit(chip, rank, axis) : channel_limit(chip);
    if (result[axis] > limit) {
      layers.push_back({&op, *weight, axis, result[axis], limit});
    }
  });
  return layers;
}

Rule rules::extent_limit() {
  return {
      .id = "extent-limit",
      .title = "An axis is longer than the Neural Engine takes",
      .explanation =
          "Channels are limited to 65536. Height and width are limited to 16384, or to 65536 from "
          "the A17 Pro and M4, and the axis that a product sums over to 16384 or 32768. An op "
          "past a limit runs on the CPU. The usual case is a vocabulary projection: that of Llama "
          "3.2 1B is the likely cause of 12 ms of CPU time in a 38 ms step on an iPhone 14 Pro, "
          "although Xcode priced it at 80 microseconds.",
      .remedy =
          "Split the long axis into pieces of at most 16384. Return the pieces separately, since "
          "a `concat` of them is past the limit again.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/8445", sources::kDispatchStudy,
                  sources::kMobius, "https://github.com/ncdrone/rustane/issues/13"},
      .check = check,
  };
}

}  // namespace aneroid
