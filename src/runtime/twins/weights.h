#pragma once

#include <map>
#include <tuple>

#include "runtime/constants.h"
#include "runtime/kernels/conv.h"
#include "runtime/kernels/matmul.h"

namespace aneroid::twins {

/// A matrix as the kernels read it, with what keeps its memory alive.
struct HeldWeights {
  kernels::Weights weights;
  std::vector<Bytes> memory;
};

/// A function's constants in the forms that kernels read. Each is made once, whatever shapes the
/// runs have, and stays good for as long as this lives. All are null for a value that varies.
class WeightCache {
 public:
  WeightCache(Constants& constants, ThreadPool& pool) : constants_(constants), pool_(pool) {}

  /// A tensor [n, ...] as a matrix of n rows: in place, and still compressed if that can be.
  const kernels::Weights* matrix(ValueId id);

  /// A matrix of floats as the B of a product. Also null for one that is compressed, or once the
  /// packed copies have used up their share of memory.
  const kernels::PackedMatrix* packed(ValueId id, bool is_transposed);

  const kernels::Convolution* convolution(ValueId id, const kernels::ConvShape& shape);

  const Tensor* widened(ValueId id) {
    return constants_.holds(id) ? &constants_.widened(id) : nullptr;
  }

 private:
  std::optional<HeldWeights> compressed(ValueId id);

  Constants& constants_;
  ThreadPool& pool_;
  std::map<ValueId, HeldWeights> matrices_;
  std::map<std::pair<ValueId, bool>, kernels::PackedMatrix> packed_;
  std::map<std::tuple<ValueId, int64_t, bool, bool>, kernels::Convolution> convolutions_;
  int64_t packed_bytes_ = 0;
};

}  // namespace aneroid::twins
