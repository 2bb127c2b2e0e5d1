#include "runtime/kernels/window.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "runtime/kernels/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/window.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// The positions that are summed together, to share weights and hide the latency of an addition.
constexpr int kPositions = 4;

/// The taps of one position that fall inside the image.
struct TapRange {
  TapRange(const Axis& axis, int64_t position) {
    const int64_t first = axis.element(position, 0);
    begin = first >= 0 ? 0 : divide_up(-first, axis.dilation);
    end = axis.element(position, axis.kernel - 1) < axis.input
              ? axis.kernel
              : divide_up(std::max<int64_t>(axis.input - first, 0), axis.dilation);
    padded = std::min(axis.kernel, axis.input + axis.pad_after - first);
  }

  bool operator==(const TapRange&) const = default;

  int64_t begin;
  int64_t end;
  /// The taps that fall on the image or its padding.
  int64_t padded;
};

/// Where a tap finds its values, and its weights.
struct Tap {
  int64_t source;
  int64_t weights;
};

/// Neighbouring positions of a line whose windows are cut alike by the border.
struct Stretch {
  std::vector<Tap> taps;
  float divisor = 1;
  Limits limits;
  /// The next of the input to fetch, so that it arrives a line before it is needed.
  const float* ahead = nullptr;
};

template <Blend Kind, int Positions, bool IsWhole>
HWY_INLINE void blend_vector(const Window& window, Stretch& stretch, const float* x,
                             int64_t channel, float* y) {
  const int64_t count = IsWhole ? kLanes : window.channels - channel;
  const int64_t step = window.axes[2].stride * window.channels;
  Vector start = splat(Kind == Blend::kLargest ? -std::numeric_limits<float>::infinity() : 0);
  if (window.bias != nullptr) {
    start = load_first(window.bias + channel, count);
  }
  const int64_t consumed =
      std::min<int64_t>(window.axes[1].stride * window.axes[2].stride, 4) * Positions * kLanes;
  prefetch(stretch.ahead, consumed * sizeof(float));
  stretch.ahead += consumed;
  Vector sums[Positions];
  ANEROID_UNROLL for (int p = 0; p < Positions; ++p) {
    sums[p] = start;
  }
  for (const Tap& tap : stretch.taps) {
    ANEROID_UNROLL for (int p = 0; p < Positions; ++p) {
      const Vector values = load_first(x + (tap.source + channel + p * step), count);
      if constexpr (Kind == Blend::kWeighted) {
        sums[p] =
            hn::MulAdd(values, load_first(window.weights + tap.weights + channel, count), sums[p]);
      } else {
        sums[p] = Kind == Blend::kLargest ? larger(sums[p], values) : hn::Add(sums[p], values);
      }
    }
  }
  const int64_t channels = window.channels;
  const Limits limits = stretch.limits;
  const Vector divisor = splat(stretch.divisor);
  ANEROID_UNROLL for (int p = 0; p < Positions; ++p) {
    store_first(limited(Kind == Blend::kMean ? hn::Div(sums[p], divisor) : sums[p], limits),
                y + p * channels + channel, count);
  }
}

template <Blend Kind, int Positions>
HWY_INLINE void blend_positions(const Window& window, Stretch& stretch, const float* x, float* y) {
  int64_t channel = 0;
  for (; channel + kLanes <= window.channels; channel += kLanes) {
    blend_vector<Kind, Positions, true>(window, stretch, x, channel, y);
  }
  if (channel < window.channels) {
    blend_vector<Kind, Positions, false>(window, stretch, x, channel, y);
  }
}

template <Blend Kind>
void blend_stretch(const Window window, Stretch& stretch, int64_t count, const float* x, float* y) {
  const int64_t step = window.axes[2].stride * window.channels;
  int64_t p = 0;
  for (; p + kPositions <= count; p += kPositions) {
    blend_positions<Kind, kPositions>(window, stretch, x + p * step, y + p * window.channels);
  }
  for (; p < count; ++p) {
    blend_positions<Kind, 1>(window, stretch, x + p * step, y + p * window.channels);
  }
}

void describe(const Window& window, const std::array<int64_t, 3>& position, Stretch& stretch) {
  const auto& [depth, height, width] = window.axes;
  const TapRange planes(depth, position[0]);
  const TapRange rows(height, position[1]);
  const TapRange columns(width, position[2]);
  stretch.taps.clear();
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t line =
          depth.element(position[0], z) * height.input + height.element(position[1], y);
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        stretch.taps.push_back(
            {(line * width.input + width.element(position[2], x)) * window.channels,
             ((z * height.kernel + y) * width.kernel + x) * window.channels});
      }
    }
  }
  stretch.divisor = window.blend == Blend::kMeanWithPadding
                        ? static_cast<float>(planes.padded) * static_cast<float>(rows.padded) *
                              static_cast<float>(columns.padded)
                        : static_cast<float>(stretch.taps.size());
}

}  // namespace

/// Computes positions [begin, end), counted through the whole batch.
void slide_over(const Window& window, const float* x, Stages stages, float* y, int64_t begin,
                int64_t end) {
  const auto& [depth, height, width] = window.axes;
  const auto blend = window.blend == Blend::kWeighted  ? blend_stretch<Blend::kWeighted>
                     : window.blend == Blend::kLargest ? blend_stretch<Blend::kLargest>
                                                       : blend_stretch<Blend::kMean>;
  // As many positions as stay in the L1 cache for the stages.
  const int64_t longest = divide_up(1024, window.channels) * kPositions;
  const int64_t image_size = volume(window.axes, &Axis::input) * window.channels;
  Epilogue epilogue{stages};
  Stretch stretch{.limits = epilogue.take_limits()};
  for (int64_t at = begin, count = 0; at < end; at += count) {
    const int64_t line = at / width.output;
    const int64_t column = at % width.output;
    const int64_t plane = line / height.output;
    const int64_t room = std::min({longest, width.output - column, end - at});
    const TapRange taps(width, column);
    for (count = 1; count < room && TapRange(width, column + count) == taps;) {
      ++count;
    }
    describe(window, {plane % depth.output, line % height.output, column}, stretch);
    const float* image = x + plane / depth.output * image_size;
    if (column == 0 || at == begin) {
      const int64_t next_row =
          std::min(height.element(line % height.output, height.kernel - 1) + 1, height.input);
      stretch.ahead = image + std::max<int64_t>(next_row, 0) * width.input * window.channels;
    }
    blend(window, stretch, count, image, y + at * window.channels);
    epilogue.finish({at, at + count, 0, window.channels}, y, window.channels);
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(slide_over);

void slide(ThreadPool& pool, const Window& window, const float* x, Stages stages, float* y) {
  if (slide_3x3(pool, window, x, stages, y)) {
    return;
  }
  for_each_range(pool, window.batch * volume(window.axes, &Axis::output), window.channels,
                 [&](int64_t begin, int64_t end) {
                   HWY_DYNAMIC_DISPATCH(slide_over)(window, x, stages, y, begin, end);
                 });
}

}  // namespace aneroid::kernels
#endif
