#pragma once

#include <span>
#include <vector>

#include "compress/palette.h"
#include "compress/scheme.h"
#include "support/thread_pool.h"

namespace aneroid::compress {

/// One way to store a weight.
struct Form {
  Scheme scheme;
  /// Whether a palette's entries are multiplied by a scale for each row, after the layer.
  bool is_scaled = false;

  /// Of its codes, scales and palettes.
  double bytes(const Shape& shape) const;
  bool operator==(const Form&) const = default;
};

/// The values that a weight's elements may take: a level times a scale.
struct Grid {
  /// For each row, or for each block of a row, in order. fp16 holds them and the levels exactly.
  std::vector<float> scales;
  /// For all rows, or for each group of rows.
  std::vector<Levels> levels;
};

/// What a square error in an element costs: its row's entry times its column's.
struct Importance {
  std::span<const float> rows;
  std::span<const float> columns;
};

/// Fits grids to one weight, so that its important errors are the least. The few weights that meet
/// a massive input thus get levels of their own.
class GridFitter {
 public:
  /// Throws an Error unless fp16 holds the weight.
  GridFitter(ThreadPool& pool, Tensor weight, Importance importance);

  Grid fit(const Form& form) const;
  /// For each form, about what rounding to the nearest level costs.
  std::vector<double> costs(std::span<const Form> forms) const;

 private:
  std::vector<float> scales_for(const Form& form) const;
  double cost_of_even(const Form& form) const;
  Histogram histogram(const std::vector<float>& scales, int bins, int64_t first, int64_t end) const;

  ThreadPool& pool_;
  Tensor weight_;
  Importance importance_;
  /// The largest magnitude in each row, and its scale for a palette.
  std::vector<float> peaks_;
  std::vector<float> row_scales_;
};

}  // namespace aneroid::compress
