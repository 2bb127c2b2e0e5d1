#pragma once

#include "ops/call.h"

namespace aneroid::ops {

/// How a window moves along one spatial axis. Tap t of position p meets element
/// p * stride + t * dilation - pad_before: of the input, or of a transposed convolution's output.
struct Window {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t output = 1;
};

/// The spatial axes of a convolution, a transposed convolution or a pooling op.
std::vector<Window> windows_of(const OpCall& call);

}  // namespace aneroid::ops
