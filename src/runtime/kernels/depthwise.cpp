// The 3 x 3 depthwise convolution, which mobile networks are made of. Its nine weights stay in
// registers along a line, where a window of any size must load them for every few positions.
#include <algorithm>
#include <vector>

#include "runtime/kernels/tasks.h"
#include "runtime/kernels/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

constexpr int kSide = 3;

/// The positions that are summed together, to share loads and hide the latency of an addition.
constexpr int kPositions = 4;

/// One line of the result, for one vector of channels.
struct Line {
  /// The lines of the input under the window. Those outside the image are zeros.
  const float* rows[kSide];
  float* y;
};

/// Computes kPositions neighbours, whose first window starts at column `first`.
template <int Stride, bool IsInside>
HWY_INLINE void convolve_run(const Line& line, int64_t first, int64_t columns, int64_t channels,
                             const Vector* weights, Vector* sums) {
#pragma GCC unroll 9
  for (int column = 0; column < (kPositions - 1) * Stride + kSide; ++column) {
    if (!IsInside && (first + column < 0 || first + column >= columns)) {
      continue;
    }
    ANEROID_UNROLL for (int row = 0; row < kSide; ++row) {
      const Vector values = load(line.rows[row] + (first + column) * channels);
      ANEROID_UNROLL for (int p = 0; p < kPositions; ++p) {
        if (const int tap = column - p * Stride; tap >= 0 && tap < kSide) {
          sums[p] = hn::MulAdd(values, weights[row * kSide + tap], sums[p]);
        }
      }
    }
  }
}

template <int Stride>
HWY_NOINLINE void convolve_line(const Window& window, Line line, const Limits limits) {
  const Axis width = window.axes[2];
  const int64_t channels = window.channels;
  // A vector of channels is read from all along the line, which no processor sees coming. So the
  // lines that come next are asked for meanwhile.
  const float* next_x = line.rows[kSide - 1] + width.input * channels;
  const float* next_y = line.y + width.output * channels;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector weights[kSide * kSide];
#pragma GCC unroll 9
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      weights[tap] = load(window.weights + tap * channels + channel);
    }
    const Vector bias = window.bias != nullptr ? load(window.bias + channel) : splat(0);
    for (int64_t next = 0; next < width.output; next += kPositions) {
      // The last run overlaps the one before it.
      const int64_t position = std::min(next, width.output - kPositions);
      const int64_t first = position * Stride - width.pad_before;
      prefetch(next_x, Stride * Stride * kPositions * sizeof(Vector));
      prefetch(next_y, kPositions * sizeof(Vector));
      next_x += Stride * Stride * kPositions * kLanes;
      next_y += kPositions * kLanes;
      Vector sums[kPositions] = {bias, bias, bias, bias};
      if (first >= 0 && first + (kPositions - 1) * Stride + kSide <= width.input) {
        convolve_run<Stride, true>(line, first, width.input, channels, weights, sums);
      } else {
        convolve_run<Stride, false>(line, first, width.input, channels, weights, sums);
      }
      ANEROID_UNROLL for (int p = 0; p < kPositions; ++p) {
        store(limited(sums[p], limits), line.y + (position + p) * channels);
      }
    }
    line = {{line.rows[0] + kLanes, line.rows[1] + kLanes, line.rows[2] + kLanes}, line.y + kLanes};
  }
}

}  // namespace

/// Computes lines [begin, end), counted through the whole batch.
void convolve_lines(const Window& window, const float* x, Stages stages, float* y, int64_t begin,
                    int64_t end) {
  const Axis& height = window.axes[1];
  const Axis& width = window.axes[2];
  const int64_t pitch = width.input * window.channels;
  const std::vector<float> zeros(pitch);
  Epilogue epilogue{stages};
  const Limits limits = epilogue.take_limits();
  for (int64_t index = begin; index < end; ++index) {
    const int64_t first = index * width.output;
    Line line{.y = y + first * window.channels};
    for (int row = 0; row < kSide; ++row) {
      const int64_t at = height.element(index % height.output, row);
      line.rows[row] = at >= 0 && at < height.input
                           ? x + (index / height.output * height.input + at) * pitch
                           : zeros.data();
    }
    (width.stride == 1 ? convolve_line<1> : convolve_line<2>)(window, line, limits);
    epilogue.finish({first, first + width.output, 0, window.channels}, y, window.channels);
  }
}

bool fills_vectors(const Window& window) {
  return window.channels % kLanes == 0 && window.axes[2].output >= kPositions;
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(convolve_lines);
HWY_EXPORT(fills_vectors);

bool slide_3x3(ThreadPool& pool, const Window& window, const float* x, Stages stages, float* y) {
  const auto& [depth, height, width] = window.axes;
  const bool is_flat =
      depth.input == 1 && depth.kernel == 1 && depth.output == 1 && depth.pad_before == 0;
  if (window.blend != Blend::kWeighted || !is_flat || height.kernel != 3 || width.kernel != 3 ||
      width.dilation != 1 || width.stride > 2 || !HWY_DYNAMIC_DISPATCH(fills_vectors)(window)) {
    return false;
  }
  for_each_range(pool, window.batch * height.output, width.output * window.channels,
                 [&](int64_t begin, int64_t end) {
                   HWY_DYNAMIC_DISPATCH(convolve_lines)(window, x, stages, y, begin, end);
                 });
  return true;
}

}  // namespace aneroid::kernels
#endif
