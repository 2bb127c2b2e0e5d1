#include "analysis/flow.h"

#include <ranges>

#include "analysis/patterns.h"

namespace aneroid {

bool sums_products(const Graph& graph, const Op& op) {
  return has_trait(op, kContracts) &&
         (!is_one_of(op, {"matmul", "linear"}) || graph.contraction(op) > 1);
}

Flow::Flow(const Graph& graph)
    : origins_(graph.function.values.size()), masks_(graph.function.values.size()) {
  const Function& function = graph.function;
  const auto is_real = [&](ValueId id) { return is_float(function[id].type.dtype); };
  for (const ValueId id : function.inputs) {
    origins_[static_cast<size_t>(id)] = is_real(id) ? kInput | kFloats : kInput;
  }
  for (const Op& op : function.body.ops) {
    uint8_t origin = sums_products(graph, op) ? kSums | kFloats : 0;
    origin |= has_trait(op, kRandom) ? kChance : 0;
    // Sizes do not depend on what a tensor holds.
    if (op.type != "shape" && op.type != "fill_like") {
      for_each_operand(op, [&](ValueId id) { origin |= origins_[static_cast<size_t>(id)]; });
    }
    for (const ValueId id : op.outputs) {
      origins_[static_cast<size_t>(id)] =
          origin | (has_trait(op, kGathers) && is_real(id) ? kFloats : 0);
    }
  }
  for (const Op& op : std::views::reverse(function.body.ops)) {
    if (const std::optional<ValueId> masked = op.input(masked_parameter(op))) {
      masks_[static_cast<size_t>(*masked)] = true;
    } else if (!op.outputs.empty() && may_be_mask(op.outputs[0]) && carries_mask(op)) {
      for_each_operand(op, [&](ValueId id) { masks_[static_cast<size_t>(id)] = true; });
    }
  }
}

}  // namespace aneroid
