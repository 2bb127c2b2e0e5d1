#include <set>

#include "repairs/catalogue.h"
#include "rewrite/compressed.h"
#include "rewrite/quantization.h"
#include "rewrite/stored_weight.h"
#include "rules/placement/block_scales.h"

namespace aneroid::repairs {
namespace {

std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  const Graph graph(function);
  std::set<ValueId> weights;
  for (const BlockScaledLayer& layer : find_block_scaled_layers(graph)) {
    if (layer.op->type == "linear" || layer.op->type == "conv" || graph.integer(*layer.op, "transpose_y", 0) != 0) {
      weights.insert(layer.weight);
    }
  }
  const int count = rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const auto weight = op.outputs.size() == 1 && weights.contains(op.outputs[0]) ? StoredWeight::find(function, graph.uses, op.outputs[0]) : std::nullopt;
    if (!weight || weight->type().rank() < 2) {
      return std::nullopt;
    }
    const QuantizedWeight quantized = quantize_evenly(weight->decoded(), patient.weight_dtype, 0);
    const std::optional<Var> value = scaled_weight(builder, quantized.codes, quantized.scales.as(weight->type().dtype), std::nullopt);
    return value ? Replacement(Vars{*value}) : std::nullopt;
  });
  return done_to(count, fmt::format("requantised weights to {} with one scale per channel", name_of(patient.weight_dtype)));
}

}  // namespace

Repair requantize() { return {.rule = "block-scales", .grade = RepairGrade::Lossy, .purpose = Repair::Purpose::Change, .apply = apply}; }

}  // namespace aneroid::repairs
