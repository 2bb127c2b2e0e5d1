#pragma once

#include "ops/call.h"

namespace aneroid::ops {

/// A `matmul` as products [m, k] x [k, n]. A vector counts as a matrix of one row or column.
struct Product {
  Shape x_batch;
  Shape y_batch;
  /// What the two broadcast to.
  Shape batch;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_x = false;
  bool transpose_y = false;
};

Product product_of(const OpCall& call);

}  // namespace aneroid::ops
