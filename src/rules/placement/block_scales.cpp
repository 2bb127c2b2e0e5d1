#include "rules/placement/block_scales.h"

#include <algorithm>

#include "ane/weights.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid {
namespace {

void check(Subject& subject) {
  const std::vector<BlockScaledLayer> layers = find_block_scaled_layers(subject.graph);
  if (layers.empty() || !subject.target.allows_ane()) {
    return;
  }
  Ops ops;
  std::ranges::transform(layers, std::back_inserter(ops), &BlockScaledLayer::op);
  const std::string cause = fmt::format(
      "The weights of {} are scaled in blocks of {}; the Neural Engine takes one scale for each "
      "output channel, so it runs on the CPU.",
      subject.name(*ops[0]), layers[0].block);
  report_detour(subject, ops, detour_of(subject, ops), cause).severity = Severity::Warning;
}

}  // namespace

std::vector<BlockScaledLayer> find_block_scaled_layers(const Graph& graph) {
  std::vector<BlockScaledLayer> layers;
  for_each_op(graph.function.body, [&](const Op& op) {
    const std::optional<ValueId> weight = weight_of(graph, op);
    if (const int64_t block = weight_format(graph, op).block; weight && block > 0) {
      layers.push_back({&op, *weight, block});
    }
  });
  return layers;
}

Rule rules::block_scales() {
  return {
      .id = "block-scales",
      .title = "Weights are scaled in blocks",
      .explanation =
          "The Neural Engine takes one scale or palette for a tensor, for an output channel or "
          "for a group of output channels. Scales that vary along the axis that is summed over, "
          "such as 4-bit groups of 32, send the layer to the CPU. Palettes that vary along it are "
          "reported to fail at load.",
      .remedy =
          "Quantise with one scale for each output channel, or palettise by groups of output "
          "channels.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/apple/coremltools/issues/2510",
                  "https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/"
                  "opt-quantization-perf.md",
                  "https://github.com/cadamcat/llms-on-apple-neural-engine"},
      .check = check,
  };
}

}  // namespace aneroid
