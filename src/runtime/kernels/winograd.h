#pragma once

#include <vector>

#include "runtime/kernels/conv.h"

// Winograd's F(2x2, 3x3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks":
// 16 multiplications for four outputs, in place of 36. Its only factors are halves, so it is about
// as accurate as the direct sum, which the larger forms are not.

namespace aneroid::kernels {

/// Whether the method applies to a convolution, and the layer is large enough to gain by it.
bool suits_winograd(const ConvShape& shape);

/// One matrix for each of the 16 products.
std::vector<PackedMatrix> winograd_weights(ThreadPool& pool, const ConvShape& shape,
                                           const float* weights);

/// As Convolution::run. Returns false, and `y` is of no use, if a sum is not finite: the method's
/// differences turn an infinity into NaN.
bool winograd_conv(ThreadPool& pool, const ConvShape& shape,
                   const std::vector<PackedMatrix>& weights, const float* x, const float* bias,
                   Stages stages, float* y);

}  // namespace aneroid::kernels
