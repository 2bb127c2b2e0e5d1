#include <set>

#include "repairs/catalogue.h"
#include "rewrite/compressed.h"
#include "rewrite/quantization.h"
#include "rewrite/stored_weight.h"
#include "rules/placement/block_scales.h"

namespace aneroid::repairs {
namespace {

int replace_block_weights(
    const Patient& patient,
    const std::function<std::optional<Var>(Builder&, const StoredWeight&)>& replace) {
  Function& function = patient.edit();
  const Graph graph(function);
  std::set<ValueId> weights;
  for (const BlockScaledLayer& layer : find_block_scaled_layers(graph)) {
    if (layer.op->type == "linear" || layer.op->type == "conv" ||
        graph.integer(*layer.op, "transpose_y", 0) != 0) {
      weights.insert(layer.weight);
    }
  }
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const auto weight = op.outputs.size() == 1 && weights.contains(op.outputs[0])
                            ? StoredWeight::find(function, graph.uses, op.outputs[0])
                            : std::nullopt;
    if (!weight || weight->type().rank() < 2) {
      return std::nullopt;
    }
    const std::optional<Var> value = replace(builder, *weight);
    return value ? Replacement(Vars{*value}) : std::nullopt;
  });
}

std::string apply(const Patient& patient) {
  const int count =
      replace_block_weights(patient, [&](Builder& builder, const StoredWeight& weight) {
        const QuantizedWeight quantized =
            quantize_evenly(weight.decoded(), patient.weight_dtype, 0);
        return scaled_weight(builder, quantized.codes, quantized.scales.as(weight.type().dtype),
                             std::nullopt);
      });
  return done_to(count, fmt::format("requantised weights to {} with one scale per channel",
                                    name_of(patient.weight_dtype)));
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

std::string apply_decoding(const Patient& patient) {
  return done_to(replace_block_weights(patient,
                                       [](Builder& builder, const StoredWeight& weight) {
                                         return builder.constant(weight.decoded());
                                       }),
                 "stored small grouped weights decoded");
}

}  // namespace

Repair decode_small_weights() {
  return {.rule = "block-scales", .apply = apply_decoding, .suits = is_small};
}

Repair requantize() {
  return {.rule = "block-scales",
          .grade = RepairGrade::Lossy,
          .purpose = Repair::Purpose::Change,
          .apply = apply};
}

}  // namespace aneroid::repairs
