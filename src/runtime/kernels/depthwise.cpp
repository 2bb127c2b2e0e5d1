// Depthwise convolution. Each channel is copied into a padded buffer whose rows are sorted by
// column modulo the stride. Every tap then reads consecutive values, with no test for the border.
#include "runtime/kernels/depthwise.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// The output vectors that are summed together, to hide the latency of a multiply-add.
constexpr int kVectors = 4;

int64_t padded_size(const ConvAxis& axis) {
  return axis.pad_before + axis.input + axis.pad_after;
}

/// A vector of outputs, of which the first `count` exist.
struct Span {
  int64_t source;
  int64_t destination;
  int64_t count;
};

/// Convolves channels one after another, in one buffer.
class ChannelConvolver {
 public:
  explicit ChannelConvolver(const ConvShape& shape)
      : axes_(shape.axes), phase_(divide_up(padded_size(axes_[2]), axes_[2].stride)) {
    const auto& [depth, height, width] = axes_;
    padded_.resize(index_of(padded_size(depth), 0, 0) + kLanes);
    for (int64_t z = 0; z < depth.kernel; ++z) {
      for (int64_t y = 0; y < height.kernel; ++y) {
        for (int64_t x = 0; x < width.kernel; ++x) {
          taps_.push_back(index_of(z * depth.dilation, y * height.dilation, x * width.dilation));
        }
      }
    }
    const int64_t rows = height.output();
    const int64_t columns = width.output();
    for (int64_t line = 0; line < depth.output() * rows; ++line) {
      const int64_t source = index_of(line / rows * depth.stride, line % rows * height.stride, 0);
      for (int64_t x = 0; x < columns; x += kLanes) {
        spans_.push_back({source + x, line * columns + x, std::min(kLanes, columns - x)});
      }
    }
    outputs_ = depth.output() * rows * columns;
    spans_.resize(divide_up(std::ssize(spans_), kVectors) * kVectors, spans_.back());
  }

  int64_t taps() const { return std::ssize(taps_); }
  int64_t outputs() const { return outputs_; }

  void set_input(const float* channel) {
    const auto& [depth, height, width] = axes_;
    const int64_t stride = width.stride;
    const int64_t pitch = index_of(0, 1, 0);
    for (int64_t first = 0; first < std::min(stride, width.input); ++first) {
      const int64_t count = divide_up(width.input - first, stride);
      for (int64_t z = 0; z < depth.input; ++z) {
        const float* from = channel + z * height.input * width.input + first;
        float* to =
            &padded_[index_of(z + depth.pad_before, height.pad_before, first + width.pad_before)];
        for (int64_t y = 0; y < height.input; ++y) {
          copy_strided(from + y * width.input, stride, count, to + y * pitch);
        }
      }
    }
  }

  void convolve(const float* weights, float bias, float* out) const {
    for (size_t first = 0; first < spans_.size(); first += kVectors) {
      const Span* spans = &spans_[first];
      Vector sums[kVectors];
      ANEROID_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = splat(bias);
      }
      for (size_t tap = 0; tap < taps_.size(); ++tap) {
        const float* values = &padded_[taps_[tap]];
        ANEROID_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[v] = hn::MulAdd(splat(weights[tap]), load(values + spans[v].source), sums[v]);
        }
      }
      ANEROID_UNROLL for (int v = 0; v < kVectors; ++v) {
        store_span(sums[v], spans[v], out);
      }
    }
  }

 private:
  int64_t index_of(int64_t z, int64_t y, int64_t x) const {
    const int64_t stride = axes_[2].stride;
    const int64_t phases = std::min(stride, padded_size(axes_[2]));
    return ((z * padded_size(axes_[1]) + y) * phases + x % stride) * phase_ + x / stride;
  }

  HWY_INLINE void store_span(Vector sums, const Span& span, float* out) const {
    if (span.destination + kLanes <= outputs_) {
      store(sums, out + span.destination);  // Later spans overwrite any lanes too many.
      return;
    }
    float lanes[kLanes];
    store(sums, lanes);
    std::copy_n(lanes, span.count, out + span.destination);
  }

  std::array<ConvAxis, 3> axes_;
  int64_t phase_;  ///< The length of the part of a row that has one remainder.
  int64_t outputs_ = 0;
  std::vector<float> padded_;
  std::vector<int64_t> taps_;
  std::vector<Span> spans_;
};

}  // namespace

/// Convolves input channels [begin, end), counted through the whole batch.
void convolve_channels(const ConvShape& shape, const float* x, const float* weights,
                       const float* bias, float* y, int64_t begin, int64_t end) {
  ChannelConvolver convolver(shape);
  const int64_t inputs = shape.axes[0].input * shape.axes[1].input * shape.axes[2].input;
  const int64_t multiplier = shape.out_channels / shape.groups;
  for (int64_t channel = begin; channel < end; ++channel) {
    convolver.set_input(x + channel * inputs);
    for (int64_t out = channel * multiplier; out < (channel + 1) * multiplier; ++out) {
      const int64_t filter = out % shape.out_channels;
      convolver.convolve(weights + filter * convolver.taps(), bias ? bias[filter] : 0.0F,
                         y + out * convolver.outputs());
    }
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(convolve_channels);

void depthwise_conv(ThreadPool& pool, const ConvShape& shape, const float* x, const float* weights,
                    const float* bias, float* y) {
  const int64_t channels = shape.batch * shape.in_channels;
  const int64_t step = divide_up(channels, 2 * pool.size());
  const auto convolve = HWY_DYNAMIC_DISPATCH(convolve_channels);
  pool.parallel_for(divide_up(channels, step), [&](int64_t task) {
    convolve(shape, x, weights, bias, y, task * step, std::min(channels, (task + 1) * step));
  });
}

}  // namespace aneroid::kernels
#endif
