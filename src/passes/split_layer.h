#pragma once

#include "passes/building.h"

namespace aneroid::passes {

/// The results of a `linear`, an ungrouped `conv` or a `matmul` by a constant matrix, computed in
/// `count` pieces along its outputs. Compressed weights stay as they are. Empty if they cannot be
/// cut.
Vars split_outputs(Builder& builder, const Graph& graph, const Op& op, int64_t count);

}  // namespace aneroid::passes
