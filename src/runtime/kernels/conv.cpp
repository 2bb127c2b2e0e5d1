// Convolution as a matrix product: weights [outputs, taps] times patches [taps, positions].
#include "runtime/kernels/conv.h"

#include <algorithm>
#include <vector>

#include "runtime/kernels/depthwise.h"
#include "runtime/kernels/product.h"
#include "support/error.h"

namespace aneroid::kernels {
namespace {

/// The sizes that follow from a shape. Channels are counted within one group.
struct Sizes {
  explicit Sizes(const ConvShape& shape)
      : in_channels(shape.in_channels / shape.groups),
        out_channels(shape.out_channels / shape.groups) {
    for (const ConvAxis& axis : shape.axes) {
      input *= axis.input;
      output *= axis.output();
      kernel *= axis.kernel;
    }
  }

  int64_t in_channels;
  int64_t out_channels;
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
};

bool is_pointwise(const ConvAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
}

int64_t source_of(const ConvAxis& axis, int64_t position, int64_t tap) {
  return position * axis.stride + tap * axis.dilation - axis.pad_before;
}

/// A stretch of one row of patches that comes from one row of a channel.
struct Run {
  int64_t tap;
  int64_t position;  ///< Counted from the start of the tile.
  int64_t source;
  int64_t count;
};

/// Lists what a tile of positions reads from a channel. All else in its patches is padding.
std::vector<Run> runs_of(const ConvShape& shape, int64_t kernel, int64_t first, int64_t count) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t columns = width.output();
  const int64_t rows = height.output();
  std::vector<Run> runs;
  for (int64_t tap = 0; tap < kernel; ++tap) {
    const int64_t x0 = source_of(width, 0, tap % width.kernel);
    const int64_t inside_begin = divide_up(std::max<int64_t>(-x0, 0), width.stride);
    const int64_t inside_end = divide_up(std::max<int64_t>(width.input - x0, 0), width.stride);
    for (int64_t line = first / columns; line * columns < first + count; ++line) {
      const int64_t z = source_of(depth, line / rows, tap / width.kernel / height.kernel);
      const int64_t y = source_of(height, line % rows, tap / width.kernel % height.kernel);
      const int64_t origin = line * columns - first;
      const int64_t begin = std::max(inside_begin, -origin);
      const int64_t end = std::min({inside_end, columns, count - origin});
      if (z >= 0 && z < depth.input && y >= 0 && y < height.input && begin < end) {
        const int64_t source = (z * height.input + y) * width.input + x0 + begin * width.stride;
        runs.push_back({tap, origin + begin, source, end - begin});
      }
    }
  }
  return runs;
}

/// Returns the patches [in_channels * kernel, count] of one group, valid until the next call.
const float* gather_patches(const ConvShape& shape, const Sizes& sizes, const float* x,
                            int64_t first, int64_t count) {
  thread_local std::vector<float> patches;
  patches.resize(std::max<size_t>(patches.size(), sizes.in_channels * sizes.kernel * count));
  const std::vector<Run> runs = runs_of(shape, sizes.kernel, first, count);
  const int64_t stride = shape.axes[2].stride;
  for (int64_t channel = 0; channel < sizes.in_channels; ++channel) {
    float* rows = patches.data() + channel * sizes.kernel * count;
    std::fill_n(rows, sizes.kernel * count, 0.0F);
    for (const Run& run : runs) {
      copy_strided(x + channel * sizes.input + run.source, stride, run.count,
                   rows + run.tap * count + run.position);
    }
  }
  return patches.data();
}

/// The product for group `item % groups` of image `item / groups`, with the input standing as B.
MatmulOperands operands_of(const ConvShape& shape, const Sizes& sizes, const MatmulOperands& whole,
                           int64_t item) {
  const int64_t channel = item % shape.groups * sizes.out_channels;
  return {.a = whole.a + channel * sizes.in_channels * sizes.kernel,
          .b = static_cast<const float*>(whole.b) + item * sizes.in_channels * sizes.input,
          .c = whole.c + item * sizes.out_channels * sizes.output,
          .row_bias = whole.row_bias ? whole.row_bias + channel : nullptr};
}

void conv_pointwise(ThreadPool& pool, const ConvShape& shape, const Sizes& sizes,
                    const MatmulOperands& whole) {
  std::vector<MatmulOperands> batch(shape.batch * shape.groups);
  for (int64_t item = 0; item < std::ssize(batch); ++item) {
    batch[item] = operands_of(shape, sizes, whole, item);
  }
  batched_matmul(pool, {.m = sizes.out_channels, .n = sizes.output, .k = sizes.in_channels}, batch);
}

void conv_by_patches(ThreadPool& pool, const ConvShape& shape, const Sizes& sizes,
                     const MatmulOperands& whole) {
  const int64_t tiles = divide_up(sizes.output, kPackedColumns);
  const int64_t tasks = shape.batch * shape.groups * tiles;
  const auto convolve_tile = [&](ThreadPool& threads, int64_t task) {
    const int64_t first = task % tiles * kPackedColumns;
    const int64_t count = std::min(kPackedColumns, sizes.output - first);
    MatmulOperands operands = operands_of(shape, sizes, whole, task / tiles);
    operands.b = gather_patches(shape, sizes, static_cast<const float*>(operands.b), first, count);
    operands.c += first;
    const int64_t taps = sizes.in_channels * sizes.kernel;
    matmul(threads, {.m = sizes.out_channels, .n = count, .k = taps, .ldc = sizes.output},
           operands);
  };
  if (tasks >= 2 * pool.size()) {
    ThreadPool alone(1);
    pool.parallel_for(tasks, [&](int64_t task) { convolve_tile(alone, task); });
    return;
  }
  // A small image has too few tiles to go round, so the threads share each tile's channels.
  for (int64_t task = 0; task < tasks; ++task) {
    convolve_tile(pool, task);
  }
}

}  // namespace

void conv(ThreadPool& pool, const ConvShape& shape, const float* x, const float* weights,
          const float* bias, float* y) {
  ANEROID_ASSERT(shape.groups > 0 && shape.in_channels % shape.groups == 0 &&
                 shape.out_channels % shape.groups == 0);
  for (const ConvAxis& axis : shape.axes) {
    ANEROID_ASSERT(axis.kernel > 0 && axis.stride > 0 && axis.dilation > 0);
    ANEROID_ASSERT(axis.pad_before >= 0 && axis.pad_after >= 0);
  }
  const Sizes sizes(shape);
  if (shape.batch * shape.out_channels * sizes.output == 0) {
    return;
  }
  const MatmulOperands whole{.a = weights, .b = x, .c = y, .row_bias = bias};
  if (shape.groups > 1 && sizes.in_channels == 1) {
    depthwise_conv(pool, shape, x, weights, bias, y);
  } else if (std::ranges::all_of(shape.axes, is_pointwise)) {
    conv_pointwise(pool, shape, sizes, whole);
  } else {
    conv_by_patches(pool, shape, sizes, whole);
  }
}

}  // namespace aneroid::kernels
