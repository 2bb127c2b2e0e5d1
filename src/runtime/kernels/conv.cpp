// Convolution as a matrix product: patches [positions, taps x inputs] times weights. The patches
// are never copied out; the product reads them from the padded image.
#include "runtime/kernels/conv.h"

#include <algorithm>

#include "runtime/kernels/tasks.h"
#include "runtime/kernels/winograd.h"
#include "support/buffer_pool.h"
#include "support/error.h"

namespace aneroid::kernels {
namespace {

/// Uninitialised floats, as many as the product of `sizes`, which a file can make vast.
class Buffer {
 public:
  explicit Buffer(std::initializer_list<int64_t> sizes) {
    double count = 1;
    for (const int64_t size : sizes) {
      count *= static_cast<double>(size);
    }
    memory_ = allocate_buffer(static_cast<uint64_t>(std::min(count, 0x1p52)) * sizeof(float));
  }

  float* data() const { return reinterpret_cast<float*>(memory_.get()); }

 private:
  std::shared_ptr<uint8_t> memory_;
};

/// Exchanges the last two axes of [count, rows, columns].
std::vector<float> transposed(const float* values, int64_t count, int64_t rows, int64_t columns) {
  std::vector<float> result(count * rows * columns);
  for (int64_t first = 0; first < std::ssize(result); first += rows * columns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        result[first + column * rows + row] = values[first + row * columns + column];
      }
    }
  }
  return result;
}

/// The size of an axis with as much padding as any window reaches.
int64_t padded_size(const Axis& axis) {
  return axis.pad_before + std::max(axis.input, axis.element(axis.output - 1, axis.kernel - 1) + 1);
}

Buffer padded_image(ThreadPool& pool, const ConvShape& shape, const float* x) {
  const Axis& depth = shape.axes[0];
  const Axis& height = shape.axes[1];
  const Axis& width = shape.axes[2];
  const int64_t channels = shape.in_channels;
  const int64_t planes = padded_size(depth);
  const int64_t rows = padded_size(height);
  Buffer padded({shape.batch, planes, rows, padded_size(width), channels});
  const int64_t pitch = padded_size(width) * channels;
  for_each_range(pool, shape.batch * planes * rows, pitch, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t z = line / rows % planes - depth.pad_before;
      const int64_t y = line % rows - height.pad_before;
      float* out = padded.data() + line * pitch;
      float* const out_end = out + pitch;
      if (z >= 0 && z < depth.input && y >= 0 && y < height.input) {
        const int64_t source = (line / rows / planes * depth.input + z) * height.input + y;
        out = std::fill_n(out, width.pad_before * channels, 0.0F);
        out = std::copy_n(x + source * width.input * channels, width.input * channels, out);
      }
      std::fill(out, out_end, 0.0F);
    }
  });
  return padded;
}

/// Where in the padded image each of a grid of points lies: `count` along each axis, `step` apart.
std::vector<int64_t> grid_offsets(const ConvShape& shape, int64_t images, int64_t Axis::* count,
                                  int64_t Axis::* step) {
  const auto& [depth, height, width] = shape.axes;
  std::vector<int64_t> offsets;
  offsets.reserve(images * volume(shape.axes, count));
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t z = 0; z < depth.*count; ++z) {
      for (int64_t y = 0; y < height.*count; ++y) {
        const int64_t line =
            (image * padded_size(depth) + z * depth.*step) * padded_size(height) + y * height.*step;
        const int64_t first = line * padded_size(width);
        for (int64_t x = 0; x < width.*count; ++x) {
          offsets.push_back((first + x * width.*step) * shape.in_channels);
        }
      }
    }
  }
  return offsets;
}

/// The runs that make up a patch. Taps that lie side by side share one.
std::vector<Segment> segments_of(const ConvShape& shape) {
  const int64_t length = shape.in_channels / shape.groups;
  std::vector<Segment> segments;
  for (const int64_t offset : grid_offsets(shape, 1, &Axis::kernel, &Axis::dilation)) {
    if (!segments.empty() && segments.back().offset + segments.back().length == offset) {
      segments.back().length += length;
    } else {
      segments.push_back({offset, length});
    }
  }
  return segments;
}

/// A position of a transposed convolution's input, and the tap by which it reaches some element.
struct Taps {
  int64_t position;
  int64_t tap;
};

/// For each element of the output along one axis, what reaches it.
std::vector<std::vector<Taps>> sources_along(const Axis& axis) {
  std::vector<std::vector<Taps>> sources(axis.output);
  for (int64_t position = 0; position < axis.input; ++position) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      if (const int64_t at = axis.element(position, tap); at >= 0 && at < axis.output) {
        sources[at].push_back({position, tap});
      }
    }
  }
  return sources;
}

/// Adds one tap's share of `shares`, which is [groups, taps, channels of a group], to `out`.
void add_tap(const ConvShape& shape, const float* shares, int64_t tap, float* __restrict out) {
  const int64_t width = shape.out_channels / shape.groups;
  const int64_t taps = volume(shape.axes, &Axis::kernel);
  for (int64_t group = 0; group < shape.groups; ++group) {
    for (int64_t i = 0; i < width; ++i) {
      out[group * width + i] += shares[(group * taps + tap) * width + i];
    }
  }
}

}  // namespace

Convolution::Convolution(ThreadPool& pool, const ConvShape& shape, const float* weights) {
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  const int64_t taps = volume(shape.axes, &Axis::kernel);
  if (!shape.is_transposed && inputs == 1 && outputs == 1) {
    depthwise_ = transposed(weights, 1, shape.groups, taps);
    return;
  }
  if (suits_winograd(shape)) {
    winograd_ = winograd_weights(pool, shape, weights);
  }
  for (int64_t group = 0; group < shape.groups; ++group, weights += inputs * outputs * taps) {
    if (shape.is_transposed) {
      groups_.emplace_back(pool, MatmulShape{.n = taps * outputs, .k = inputs},
                           transposed(weights, inputs, outputs, taps).data());
    } else {
      groups_.emplace_back(pool, MatmulShape{.n = outputs, .k = taps * inputs, .transpose_b = true},
                           transposed(weights, outputs, inputs, taps).data());
    }
  }
}

void Convolution::run(ThreadPool& pool, const ConvShape& shape, const float* x, const float* bias,
                      Stages stages, float* y) const {
  if (groups_.empty()) {
    slide(pool, {shape.batch, shape.groups, shape.axes, Blend::kWeighted, depthwise_.data(), bias},
          x, stages, y);
  } else if (shape.is_transposed) {
    run_transposed(pool, shape, x, bias, stages, y);
  } else if (!suits_winograd(shape) || !winograd_conv(pool, shape, winograd_, x, bias, stages, y)) {
    run_by_patches(pool, shape, x, bias, stages, y);
  }
}

void Convolution::run_by_patches(ThreadPool& pool, const ConvShape& shape, const float* x,
                                 const float* bias, Stages stages, float* y) const {
  const bool needs_padding = std::ranges::any_of(
      shape.axes, [](const Axis& axis) { return padded_size(axis) != axis.input; });
  const Buffer padded = needs_padding ? padded_image(pool, shape, x) : Buffer({0});
  const std::vector<int64_t> starts =
      grid_offsets(shape, shape.batch, &Axis::output, &Axis::stride);
  const std::vector<Segment> segments = segments_of(shape);
  const Patches patches{starts, segments};
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  std::vector<MatmulOperands> batch;
  batch.reserve(shape.groups);
  for (int64_t group = 0; group < shape.groups; ++group) {
    batch.push_back({.a = (needs_padding ? padded.data() : x) + group * inputs,
                     .c = y + group * outputs,
                     .bias = bias != nullptr ? bias + group * outputs : nullptr,
                     .epilogue = {stages, 0, group * outputs},
                     .packed = &groups_[group],
                     .patches = &patches});
  }
  batched_matmul(pool,
                 {.m = std::ssize(starts),
                  .n = outputs,
                  .k = inputs * volume(shape.axes, &Axis::kernel),
                  .ldc = shape.out_channels},
                 batch);
}

/// Finds what each input position gives through each tap, and then gathers that for each output.
void Convolution::run_transposed(ThreadPool& pool, const ConvShape& shape, const float* x,
                                 const float* bias, Stages stages, float* y) const {
  const Axis& depth = shape.axes[0];
  const Axis& height = shape.axes[1];
  const Axis& width = shape.axes[2];
  const int64_t channels = shape.out_channels;
  const int64_t positions = shape.batch * volume(shape.axes, &Axis::input);
  const int64_t pitch = volume(shape.axes, &Axis::kernel) * channels;
  const int64_t inputs = shape.in_channels / shape.groups;
  const Buffer shares({positions, pitch});
  std::vector<MatmulOperands> batch;
  batch.reserve(shape.groups);
  for (int64_t group = 0; group < shape.groups; ++group) {
    batch.push_back({.a = x + group * inputs,
                     .c = shares.data() + group * (pitch / shape.groups),
                     .packed = &groups_[group]});
  }
  batched_matmul(pool,
                 {.m = positions,
                  .n = pitch / shape.groups,
                  .k = inputs,
                  .lda = shape.in_channels,
                  .ldc = pitch},
                 batch);

  const std::array sources = {sources_along(depth), sources_along(height), sources_along(width)};
  const auto gather = [&](int64_t at, float* out) {
    const int64_t line = at / width.output;
    const int64_t plane = line / height.output;
    for (const Taps& z : sources[0][plane % depth.output]) {
      for (const Taps& row : sources[1][line % height.output]) {
        const int64_t from =
            (plane / depth.output * depth.input + z.position) * height.input + row.position;
        for (const Taps& column : sources[2][at % width.output]) {
          add_tap(shape, shares.data() + (from * width.input + column.position) * pitch,
                  (z.tap * height.kernel + row.tap) * width.kernel + column.tap, out);
        }
      }
    }
  };
  for_each_range(pool, shape.batch * volume(shape.axes, &Axis::output), channels,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t at = begin; at < end; ++at) {
                     float* out = y + at * channels;
                     if (bias != nullptr) {
                       std::copy_n(bias, channels, out);
                     } else {
                       std::fill_n(out, channels, 0.0F);
                     }
                     gather(at, out);
                     Epilogue{stages}.finish({at, at + 1, 0, channels}, y, channels);
                   }
                 });
}

}  // namespace aneroid::kernels
