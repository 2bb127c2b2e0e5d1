#pragma once

#include <vector>

#include "ane/graph.h"
#include "rules/delegate_call.h"

namespace aneroid {

/// A `band_part` that stands for `torch.diagonal(x)`: offset 0, over the first two axes.
struct DiagonalMask {
  const Op* op = nullptr;
  /// False if all that says so is a name that a person could have given to a real mask.
  bool is_certain = false;
};

/// `calls` are those of the graph's function.
std::vector<DiagonalMask> find_diagonal_masks(const Graph& graph,
                                              const std::vector<DelegateCall>& calls);

}  // namespace aneroid
