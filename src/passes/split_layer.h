#pragma once

#include <map>
#include <tuple>

#include "passes/building.h"

namespace aneroid::passes {

/// The pieces that one rewrite has made, by their weight and rows, so that each is stored once.
using WeightPieces = std::map<std::tuple<ValueId, int64_t, int64_t>, Var>;

/// The results of a `linear`, an ungrouped `conv` or a `matmul` by a constant matrix, computed in
/// `count` pieces along its outputs. Compressed weights stay as they are. Empty if they cannot be
/// cut.
Vars split_outputs(Builder& builder, const Graph& graph, const Op& op, int64_t count,
                   WeightPieces* made = nullptr);

/// `lookup`, a `gather` of rows of the weight of `layer`, from the pieces that splitting that
/// gives.
Replacement split_lookup(Builder& builder, const Graph& graph, const Op& lookup, const Op& layer,
                         int64_t count, WeightPieces& made);

}  // namespace aneroid::passes
