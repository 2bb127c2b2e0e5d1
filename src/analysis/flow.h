#pragma once

#include <vector>

#include "analysis/graph.h"

namespace aneroid {

/// Whether `op` sums products. A matrix product over one term, as rotary angles are made with, does
/// not.
bool sums_products(const Graph& graph, const Op& op);

/// What each value of a function comes from, and whether it may be a mask.
class Flow {
 public:
  explicit Flow(const Graph& graph);

  bool follows_input(ValueId id) const { return has(id, kInput); }
  /// Whether it comes from floats that fp16 rounds, and not only from integers and their
  /// arithmetic.
  bool follows_floats(ValueId id) const { return has(id, kFloats); }
  bool follows_layer(ValueId id) const { return has(id, kSums); }
  bool follows_random(ValueId id) const { return has(id, kChance); }
  /// Whether it reaches a softmax through ops that keep a mask one.
  bool may_be_mask(ValueId id) const { return masks_[static_cast<size_t>(id)]; }

 private:
  static constexpr uint8_t kInput = 1;
  static constexpr uint8_t kFloats = 2;
  static constexpr uint8_t kSums = 4;
  static constexpr uint8_t kChance = 8;

  bool has(ValueId id, uint8_t origin) const {
    return (origins_[static_cast<size_t>(id)] & origin) != 0;
  }

  std::vector<uint8_t> origins_;
  std::vector<bool> masks_;
};

}  // namespace aneroid
