#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analysis/graph.h"

namespace aneroid {

/// The op that makes the argument `parameter` of `op`, if it is of `type`; else null.
const Op* producer_of(const Graph& graph, const Op& op, std::string_view parameter,
                      std::string_view type);

/// The value that `id` is a cast of, through any number of casts; else `id`.
ValueId before_casts(const Graph& graph, ValueId id);

/// The same through every op that only casts, reshapes, transposes or repeats its `x`.
ValueId before_moves(const Graph& graph, ValueId id);

/// Whether `op` compares a float with itself.
bool is_nan_test(const Function& function, const Op& op);

/// The float `square`, `x * x` or `pow(x, 2)` of which `op` is the sum or the mean; else null.
const Op* summed_square(const Graph& graph, const Op& op);

/// How many ops may lie between a mask and its softmax.
constexpr int kLongestMaskChain = 16;

/// The parameter through which a mask would reach `op`; empty unless it is or holds a softmax.
std::string_view masked_parameter(const Op& op);

/// Whether a mask in a float operand of `op` is still one in its result.
bool carries_mask(const Op& op);

/// The dtype of the argument `parameter`, if it is given.
std::optional<DType> dtype_of(const Graph& graph, const Op& op, std::string_view parameter);

/// Whether the first result of `op` is fp16.
bool is_half(const Graph& graph, const Op& op);

/// The elements of `id` if it is a plain constant of at most `most` that can be read; else none.
std::vector<double> small_constant(const Graph& graph, ValueId id, int64_t most = 64);

/// The value of the argument `parameter`, if it is a constant of one element.
std::optional<double> scalar_of(const Graph& graph, const Op& op, std::string_view parameter);

/// Whether any op of `function` is a loop or a branch.
bool has_blocks(const Function& function);

/// Whether `op` is a `transpose` that moves the last axis.
bool moves_last_axis(const Graph& graph, const Op& op);

}  // namespace aneroid
