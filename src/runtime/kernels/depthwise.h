#pragma once

#include "runtime/kernels/conv.h"

namespace aneroid::kernels {

/// The case of `conv` with one input channel in each group, and a result that is not empty.
void depthwise_conv(ThreadPool& pool, const ConvShape& shape, const float* x, const float* weights,
                    const float* bias, float* y);

}  // namespace aneroid::kernels
