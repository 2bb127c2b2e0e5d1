#pragma once

#include <array>
#include <cstdint>

#include "runtime/kernels/stages.h"
#include "support/thread_pool.h"

// Windows that slide over each channel on its own. Images are [batch, depth, height, width,
// channels]: with the channels last, a vector holds the same place of several of them.

namespace aneroid::kernels {

/// One spatial axis. Tap t of position p meets element p * stride + t * dilation - pad_before: of
/// the input, or of a transposed convolution's output. The default stands for an absent axis.
struct Axis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t output = 1;

  int64_t element(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }
};

/// Depth, height and width. With fewer spatial axes, fill the last ones.
using Axes = std::array<Axis, 3>;

/// The product of one of the sizes over the axes.
inline int64_t volume(const Axes& axes, int64_t Axis::* size) {
  return axes[0].*size * axes[1].*size * axes[2].*size;
}

/// What a window makes of the values under it.
enum class Blend : uint8_t {
  kWeighted,  ///< A depthwise convolution.
  kLargest,
  kMean,            ///< Of the values inside the image.
  kMeanWithPadding  ///< The padding counts as zeros.
};

struct Window {
  int64_t batch = 1;
  int64_t channels = 1;
  Axes axes;
  Blend blend = Blend::kWeighted;
  const float* weights = nullptr;  ///< [taps, channels], for kWeighted.
  const float* bias = nullptr;     ///< [channels] or null, for kWeighted.
};

/// The stages see `y` as a matrix [positions, channels].
void slide(ThreadPool& pool, const Window& window, const float* x, Stages stages, float* y);

/// What `slide` tries first. Returns false, and does nothing, unless it is a plain 3 x 3
/// convolution.
bool slide_3x3(ThreadPool& pool, const Window& window, const float* x, Stages stages, float* y);

}  // namespace aneroid::kernels
