#pragma once

#include <string>

#include "ir/function.h"

// Passes over a lowered program, still in fp32 and int64, in the order in which they run.

namespace aneroid::compiler {

/// Folds a scale and a shift by channel, as a batch norm leaves them, into the layer before.
void fuse_channel_arithmetic(Function& function);

/// Computes each op of a rank above 5 on tensors whose axes have been merged. The function's own
/// inputs and outputs have their leading axes merged.
void fold_ranks(Function& function);

/// How to store weights.
struct WeightScheme {
  /// int4 or int8 for evenly spaced values; an unsigned dtype for indices into a palette.
  DType dtype = DType::I8;
  /// The inputs that share a scale; 0 for a whole output channel.
  int64_t group = 0;
  /// Whether tables that are looked up in, such as embeddings, are quantised too.
  bool includes_tables = false;
};

/// The scheme called "int8", "int4", either with "-g32" or another group size, or "palette4" and
/// its kin; then "+tables" if wanted. Throws an Error for any other name.
WeightScheme weight_scheme_named(const std::string& name);

/// Compresses the weights of linears and convolutions. Returns how many.
int quantize_weights(Function& function, const WeightScheme& scheme);

}  // namespace aneroid::compiler
