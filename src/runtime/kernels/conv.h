#pragma once

#include <array>
#include <cstdint>

#include "runtime/kernels/matmul.h"

namespace aneroid::kernels {

/// One spatial axis of a convolution. The default stands for an axis that is absent.
struct ConvAxis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The size of the result along this axis.
  int64_t output() const {
    const int64_t room = input + pad_before + pad_after - dilation * (kernel - 1) - 1;
    return room < 0 ? 0 : room / stride + 1;
  }
};

/// The shape of a convolution with zero padding.
struct ConvShape {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  /// Depth, height and width. With fewer spatial axes, fill the last ones.
  std::array<ConvAxis, 3> axes;
};

/// Convolves x[batch, in_channels, ...] with weights[out_channels, in_channels / groups, ...] into
/// y[batch, out_channels, ...], adding bias[out_channels] unless it is null.
void conv(ThreadPool& pool, const ConvShape& shape, const float* x, const float* weights,
          const float* bias, float* y);

}  // namespace aneroid::kernels
