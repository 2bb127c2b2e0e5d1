#pragma once

#include "analysis/graph.h"

namespace aneroid {

/// The bytes that constant `id` takes in the file: of its compressed parts, if it is decoded.
double stored_bytes(const Graph& graph, ValueId id);

/// The stored bytes of the float constants that `op` is the first to read.
double own_weight_bytes(const Graph& graph, const Op& op);

/// The bytes of all of a function's constants, counting a shared blob once.
double weight_bytes(const Function& function);

/// The argument that holds the weights of a `linear`, `matmul` or convolution, if it is constant.
std::optional<ValueId> weight_of(const Graph& graph, const Op& op);

/// How a layer's weights are compressed. Read from shapes alone.
struct WeightFormat {
  /// Inputs that share a scale or palette, where these vary along the summed axis; else 0.
  int64_t block = 0;
  /// Output channels that share a palette, where there are several palettes; else 0.
  int64_t palette_group = 0;
  /// Whether the stored values are integers of at most 8 bits with a scale.
  bool is_integer = false;
};

/// The format of the weights of `op`; all zero if it has none or they are plain.
WeightFormat weight_format(const Graph& graph, const Op& op);

}  // namespace aneroid
