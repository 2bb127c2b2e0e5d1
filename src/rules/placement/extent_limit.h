#pragma once

#include <vector>

#include "ane/graph.h"
#include "ane/target.h"

namespace aneroid {

/// A `linear`, an ungrouped `conv` or a `matmul` by a constant matrix, with too many outputs.
struct WideLayer {
  const Op* op = nullptr;
  ValueId weight{};
  /// The axis of the result that runs over the outputs.
  int axis = 0;
  int64_t outputs = 0;
  int64_t limit = 0;
};

std::vector<WideLayer> find_wide_layers(const Graph& graph, const Chip& chip);

}  // namespace aneroid
