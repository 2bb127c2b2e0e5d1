#pragma once

#include <span>
#include <vector>

#include "rewrite/builder.h"
#include "support/thread_pool.h"

namespace aneroid::compress {

/// A change of basis for a layer's input, which its weights undo: a factor for each channel, and
/// then a Hadamard matrix on each run of channels. It spreads the outliers of both over many
/// channels, so that one palette suits them all (QuIP, arXiv:2307.13304; QuaRot, arXiv:2404.00456).
class Rotation {
 public:
  /// The channels that are mixed with each other; 0 if there is no run that is worth it.
  static int64_t width_for(int64_t columns);

  /// From the mean square of each channel of the input, and of the weights that it meets.
  Rotation(std::span<const float> input_energy, std::span<const float> weight_energy);

  /// The weight for rotated inputs, computed as it is read.
  Tensor of_weight(const Tensor& weight) const;
  Tensor of_covariance(ThreadPool& pool, const Tensor& covariance) const;

  /// Rotates a layer's input. `matrix` is `hadamard` of its width.
  Var of_input(Var x, Var matrix) const;
  /// Restores rows that were looked up in a rotated weight.
  Var restored(Var rows, Var matrix) const;

  static Tensor hadamard(int64_t width);

 private:
  Var factors_for(Var x) const;

  /// fp16 holds each exactly.
  std::vector<float> factors_;
};

}  // namespace aneroid::compress
