#pragma once

#include <vector>

#include "compress/spill.h"
#include "ops/convolution.h"
#include "support/thread_pool.h"

namespace aneroid::compress {

/// The mean of x xᵀ over the rows x that a layer reads. An error e in a row of its weights gives
/// its output a mean square error of e H eᵀ.
class Covariance {
 public:
  explicit Covariance(int64_t columns) : columns_(columns) {}

  /// What it takes while rows are added.
  static int64_t bytes_for(int64_t columns);

  /// Adds the runs of `x` along its last axis.
  void add_rows(ThreadPool& pool, const Tensor& x);
  /// Adds an even sample of the patches that a convolution reads, from all its groups of channels.
  void add_patches(ThreadPool& pool, const Tensor& x, const std::vector<ops::Window>& windows);
  /// Ends the adding.
  void finish(ThreadPool& pool, Spill& spill);

  int64_t samples() const { return samples_; }
  /// The whole matrix, in fp32. Throws an Error if a row was not finite.
  Tensor dense() const;

 private:
  void flush(ThreadPool& pool);

  int64_t columns_;
  int64_t samples_ = 0;
  /// Rows wait here until a product of them is efficient.
  std::vector<float> waiting_;
  /// The sums, in bands of rows from the diagonal on, since the rest mirrors those.
  std::vector<Tensor> bands_;
};

}  // namespace aneroid::compress
