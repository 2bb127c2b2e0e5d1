
#include <algorithm>
#include <set>

#include "analysis/layers.h"
#include "rewrite/stored_weight.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// A layer whose scales or palettes vary along the axis that it sums over.
struct BlockScaledLayer {
  const Op* op = nullptr;
  /// The result of a `constexpr_*`.
  ValueId weight{};
  int64_t block = 0;
};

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

void check_block_scales(Subject& subject) {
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

std::string apply_requantizing(const RepairContext& context) {
  return context.requantize ? context.requantize(context.site().name, context.edit()) : "";
}

/// The most that decoding may add to a file. Whoever chose 4 bits for more than this meant it.
constexpr double kMostGrowth = 4e6;

bool is_small(const Model& model, const Finding& finding) {
  const Graph graph(function_at(model, finding.site));
  double bytes = 0;
  for (const BlockScaledLayer& layer : find_block_scaled_layers(graph)) {
    bytes += graph.bytes(layer.weight);
  }
  return bytes <= kMostGrowth;
}

std::string apply_decoding(const RepairContext& context) {
  Function& function = context.edit();
  const Graph graph(function);
  std::set<ValueId> weights;
  std::ranges::transform(find_block_scaled_layers(graph), std::inserter(weights, weights.end()),
                         &BlockScaledLayer::weight);
  const int count = rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const auto weight = op.outputs.size() == 1 && weights.contains(op.outputs[0])
                            ? StoredWeight::find(function, graph.uses, op.outputs[0])
                            : std::nullopt;
    return weight ? Replacement(Vars{builder.constant(weight->decoded())}) : std::nullopt;
  });
  return done_to(count, "stored small grouped weights decoded");
}

}  // namespace

Rule block_scales() {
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
      .check = check_block_scales,
      .repairs = {{.stage = Repair::Stage::Weights, .apply = apply_decoding, .suits = is_small},
                  {.grade = RepairGrade::Lossy,
                   .purpose = Repair::Purpose::Change,
                   .stage = Repair::Stage::Weights,
                   .apply = apply_requantizing}},
  };
}

}  // namespace aneroid::rules
