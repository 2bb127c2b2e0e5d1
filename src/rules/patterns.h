#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ane/graph.h"

namespace aneroid {

/// The op that makes the argument `parameter` of `op`, if it is of `type`; else null.
const Op* producer_of(const Graph& graph, const Op& op, std::string_view parameter,
                      std::string_view type);

/// The value that `id` is a cast of, through any number of casts; else `id`.
ValueId before_casts(const Graph& graph, ValueId id);

/// The same through every op that only casts, reshapes, transposes or repeats its `x`.
ValueId before_moves(const Graph& graph, ValueId id);

/// The dtype of the argument `parameter`, if it is given.
std::optional<DType> dtype_of(const Graph& graph, const Op& op, std::string_view parameter);

/// Whether the first result of `op` is fp16.
bool is_half(const Graph& graph, const Op& op);

/// The elements of `id` if it is a plain constant of at most `most` that can be read; else none.
std::vector<double> small_constant(const Graph& graph, ValueId id, int64_t most = 64);

/// The value of the argument `parameter`, if it is a constant of one element.
std::optional<double> scalar_of(const Graph& graph, const Op& op, std::string_view parameter);

}  // namespace aneroid
