#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace aneroid::compress {

/// Weighted values, gathered into bins that are finest near zero.
class Histogram {
 public:
  /// For values within `peak` of zero.
  Histogram(float peak, int bins);

  void add(float value, double weight) {
    const float place = std::copysign(std::sqrt(std::abs(value) * reach_), value) + middle_;
    Moments& bin = bins_[static_cast<size_t>(place)];
    bin.weight += weight;
    bin.sum += weight * value;
    bin.squares += weight * value * value;
  }
  /// `other` must have the same bins.
  void merge(const Histogram& other);

 private:
  friend class Clustering;

  struct Moments {
    double weight = 0;
    double sum = 0;
    double squares = 0;
  };

  float middle_;
  float reach_;
  std::vector<Moments> bins_;
};

/// The best palettes of each size for a histogram: exact k-means, which in one dimension is dynamic
/// programming (Grønlund et al., arXiv:1701.07204).
class Clustering {
 public:
  Clustering(const Histogram& histogram, int most_entries);

  /// The weighted sum of square errors.
  double error(int entries) const;
  /// In order. The last repeats if there are fewer distinct values.
  std::vector<float> palette(int entries) const;

 private:
  /// Of one cluster of the bins from `begin` up to `end`.
  double error_of(int begin, int end) const;
  /// Solves the ends from `first` to `last`, whose last clusters start from `low` to `high`.
  void extend(const std::vector<double>& fewer, std::vector<double>& best, int first, int last,
              int low, int high);

  /// Running sums over the bins that are not empty.
  std::vector<Histogram::Moments> totals_;
  /// By the number of clusters less one: the least error, and for each end, where the last starts.
  std::vector<double> errors_;
  std::vector<std::vector<int>> starts_;
};

/// Finds the nearest of some values.
class Levels {
 public:
  /// At most 256, in order.
  explicit Levels(std::vector<float> values);

  const std::vector<float>& values() const { return values_; }

  uint8_t nearest(float value) const {
    // Written so that NaN stays inside the table too.
    const float cell = std::max(0.0F, std::min((value - values_[0]) * density_, last_cell_));
    uint8_t index = firsts_[static_cast<size_t>(cell)];
    while (value > borders_[index]) {
      ++index;
    }
    return index;
  }

 private:
  std::vector<float> values_;
  /// Midway to the next value; the last is infinite.
  std::vector<float> borders_;
  /// For evenly spaced cells, the value that is nearest to the start of each.
  std::vector<uint8_t> firsts_;
  float density_ = 0;
  float last_cell_ = 0;
};

}  // namespace aneroid::compress
