#pragma once

#include <vector>

#include "ane/graph.h"

namespace aneroid {

/// A layer whose scales or palettes vary along the axis that it sums over.
struct BlockScaledLayer {
  const Op* op = nullptr;
  /// The result of a `constexpr_*`.
  ValueId weight{};
  int64_t block = 0;
};

std::vector<BlockScaledLayer> find_block_scaled_layers(const Graph& graph);

}  // namespace aneroid
