#pragma once

#include <span>
#include <vector>

#include "compress/grid.h"

namespace aneroid::compress {

class RowBlock;

/// Rounds a weight one column at a time, and moves the columns that are left to cancel the error
/// (GPTQ, arXiv:2210.17323, in the form that QuIP calls LDLQ).
class Feedback {
 public:
  /// For inputs of which nothing is known: each value goes to its nearest level.
  explicit Feedback(int64_t columns);
  /// `covariance` must be positive definite.
  Feedback(ThreadPool& pool, const Tensor& covariance);

  /// For each column, the mean square error of an output that is left of a square error of 1 in
  /// rounding it.
  std::vector<float> column_costs() const;

  struct Rounded {
    /// Of `dtype`, and in the weight's shape.
    Tensor codes;
    /// The sum over rows of their importance times the mean square error of their outputs.
    double damage = 0;
  };

  Rounded round(ThreadPool& pool, const Tensor& weight, const Grid& grid, DType dtype,
                std::span<const float> importance) const;

 private:
  class BlockRounding;

  bool factor(ThreadPool& pool, const Tensor& covariance, float boost);
  bool factor_band(ThreadPool& pool, int64_t first, int64_t end);

  /// The columns, from the faintest input to the largest, which is rounded first.
  std::vector<int64_t> order_;
  /// In that order, the covariance is UᵀDU. These are D, and U above its diagonal of ones.
  std::vector<float> pivots_;
  std::vector<float> upper_;
};

}  // namespace aneroid::compress
