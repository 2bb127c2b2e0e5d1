#pragma once

#include <vector>

#include "ane/graph.h"

namespace aneroid {

/// An fp16 `square`, `x * x` or `pow(x, 2)`, and the `reduce_mean` or `reduce_sum` that reads it.
struct SquareSum {
  const Op* square = nullptr;
  const Op* sum = nullptr;
};

/// Leaves out those whose values have just been scaled down.
std::vector<SquareSum> find_half_square_sums(const Graph& graph);

}  // namespace aneroid
