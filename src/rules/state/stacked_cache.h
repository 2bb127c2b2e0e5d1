#pragma once

#include <vector>

#include "ane/graph.h"

namespace aneroid {

/// A rank-5 input whose first axis runs over layers, which the program takes one at a time.
struct StackedCache {
  struct Layer {
    /// A constant slice, a `gather` or a `split`.
    const Op* op = nullptr;
    /// The whole layer: of rank 4, or of rank 5 with a first axis of 1.
    ValueId value{};
    int64_t index = 0;
  };

  ValueId input{};
  /// Casts of the whole stack, which lie between the input and the ops of `layers`.
  std::vector<const Op*> casts;
  /// A layer may be taken several times, or never.
  std::vector<Layer> layers;
  /// Whether the stack is also returned, or read in any other way.
  bool has_other_uses = false;
};

std::vector<StackedCache> find_stacked_caches(const Graph& graph);

}  // namespace aneroid
