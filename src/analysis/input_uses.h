#pragma once

#include <optional>
#include <vector>

#include "analysis/graph.h"

namespace aneroid {

/// What a function does with a value, as far as that says which values suit it.
struct InputUse {
  /// The length of the shortest axis that it indexes.
  std::optional<int64_t> bound;
  /// It says where to write, or gives the angles of a rotation.
  bool is_position = false;
  /// It is used as zeros and ones.
  bool is_mask = false;
  /// It goes into a logarithm or a root.
  bool is_positive = false;
  /// It is divided by 255.
  bool is_pixel = false;
  /// It leaves the function as an integer, so another may index with it.
  bool is_returned = false;

  void merge(const InputUse& other);
};

/// The length of the axis that `op` indexes with a value from a run, if it does.
std::optional<int64_t> indexed_length(const Graph& graph, const Op& op);

/// One for each of the function's values.
std::vector<InputUse> input_uses(const Graph& graph);

}  // namespace aneroid
