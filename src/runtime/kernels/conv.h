#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/window.h"

// Convolutions of images with their channels last. No size may be zero.

namespace aneroid::kernels {

struct ConvShape {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  Axes axes;
  bool is_transposed = false;
};

/// A convolution's weights, rearranged once for images of any size.
class Convolution {
 public:
  /// `weights` is [out_channels, in_channels / groups, taps], or for a transposed convolution
  /// [in_channels, out_channels / groups, taps].
  Convolution(ThreadPool& pool, const ConvShape& shape, const float* weights);

  /// `shape` may differ from the first in its batch and its axes, if their kernels and
  /// `suits_winograd` do not. `bias` may be null. The stages see `y` as [positions, out_channels].
  void run(ThreadPool& pool, const ConvShape& shape, const float* x, const float* bias,
           Stages stages, float* y) const;

 private:
  void run_by_patches(ThreadPool& pool, const ConvShape& shape, const float* x, const float* bias,
                      Stages stages, float* y) const;
  void run_transposed(ThreadPool& pool, const ConvShape& shape, const float* x, const float* bias,
                      Stages stages, float* y) const;

  /// One for each group; none for a depthwise convolution.
  std::vector<PackedMatrix> groups_;
  std::vector<float> depthwise_;
  std::vector<PackedMatrix> winograd_;
};

}  // namespace aneroid::kernels
