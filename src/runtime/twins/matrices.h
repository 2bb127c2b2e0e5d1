#pragma once

#include <optional>
#include <vector>

#include "runtime/strided.h"

namespace aneroid::twins {

/// The last two axes of a value, once for each item of a batch.
struct Matrices {
  Tensor base;
  std::vector<const float*> starts;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Nothing if either axis has no single stride.
std::optional<Matrices> find_matrices(const Strided& x, const Shape& batch);

/// The matrices of `x`, whose rows are runs. If `may_transpose`, their columns may be instead.
Matrices matrices_of(ThreadPool& pool, const Strided& x, const Shape& batch,
                     bool may_transpose = false);

/// `x` as [batch..., rows, columns], from a value that may have the last two the other way round.
Strided as_matrices(ThreadPool& pool, Strided x, const Shape& batch, int64_t rows, int64_t columns,
                    bool is_transposed);

}  // namespace aneroid::twins
