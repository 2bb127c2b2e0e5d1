#include "runtime/kernels/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/kernels/tasks.h"
#include "support/buffer_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/winograd.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// Transforms four inputs that lie `step` apart.
HWY_INLINE void spread(Vector* d, int step) {
  const Vector second = d[step];
  const Vector third = d[2 * step];
  d[0] = hn::Sub(d[0], third);
  d[step] = hn::Add(second, third);
  d[2 * step] = hn::Sub(third, second);
  d[3 * step] = hn::Sub(second, d[3 * step]);
}

/// Turns four products that lie `step` apart into two outputs, in the places of the first two.
HWY_INLINE void combine(Vector* m, int step) {
  m[0] = hn::Add(hn::Add(m[0], m[step]), m[2 * step]);
  m[step] = hn::Sub(hn::Sub(m[step], m[2 * step]), m[3 * step]);
}

}  // namespace

/// Writes a tile's 16 transformed pixels, `plane` apart. A null pixel is padding.
void spread_tile(const float* const* pixels, int64_t channels, float* out, int64_t plane) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector d[16];
    _Pragma("GCC unroll 16") for (int i = 0; i < 16; ++i) {
      d[i] = pixels[i] != nullptr ? load(pixels[i] + channel) : splat(0);
    }
    ANEROID_UNROLL for (int i = 0; i < 4; ++i) {
      spread(d + i, 4);
    }
    ANEROID_UNROLL for (int i = 0; i < 4; ++i) {
      spread(d + 4 * i, 1);
      ANEROID_UNROLL for (int j = 4 * i; j < 4 * i + 4; ++j) {
        store(d[j], out + j * plane + channel);
      }
    }
  }
}

/// Writes those of a tile's four outputs that are not null, and returns whether all are finite.
bool combine_tile(const float* products, int64_t plane, int64_t channels, const float* bias,
                  Limits limits, float* const* pixels) {
  Vector zero_if_finite = splat(0);
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector m[16];
    ANEROID_UNROLL for (int i = 0; i < 4; ++i) {
      ANEROID_UNROLL for (int j = 4 * i; j < 4 * i + 4; ++j) {
        m[j] = load(products + j * plane + channel);
      }
      combine(m + 4 * i, 1);
    }
    combine(m, 4);
    combine(m + 1, 4);
    const Vector start = bias != nullptr ? load(bias + channel) : splat(0);
    ANEROID_UNROLL for (int i = 0; i < 4; ++i) {
      const Vector sum = m[i / 2 * 4 + i % 2];
      zero_if_finite = hn::MulAdd(sum, splat(0), zero_if_finite);
      if (pixels[i] != nullptr) {
        store(limited(hn::Add(sum, start), limits), pixels[i] + channel);
      }
    }
  }
  return sum_of(zero_if_finite) == 0;
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {
namespace {

HWY_EXPORT(spread_tile);
HWY_EXPORT(combine_tile);

constexpr int kProducts = 16;
/// The floats of the widest vector, and of a cache line.
constexpr int64_t kWidest = 16;

int64_t tiles_along(const Axis& axis) {
  return divide_up(axis.output, 2);
}

int64_t tile_count(const ConvShape& shape) {
  return shape.batch * tiles_along(shape.axes[1]) * tiles_along(shape.axes[2]);
}

/// The pixels of a tile of the input or the output. Those outside the image are null.
template <int Side, typename Float>
auto pixels_at(const ConvShape& shape, int64_t tile, bool is_input, Float* images) {
  const Axis& height = shape.axes[1];
  const Axis& width = shape.axes[2];
  const int64_t rows = is_input ? height.input : height.output;
  const int64_t columns = is_input ? width.input : width.output;
  const int64_t channels = is_input ? shape.in_channels : shape.out_channels;
  const int64_t line = tile / tiles_along(width);
  const int64_t image = line / tiles_along(height);
  const int64_t top = 2 * (line % tiles_along(height)) - (is_input ? height.pad_before : 0);
  const int64_t left = 2 * (tile % tiles_along(width)) - (is_input ? width.pad_before : 0);
  std::array<Float*, Side * Side> pixels{};
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + Side, rows); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + Side, columns); ++x) {
      pixels[(y - top) * Side + x - left] = images + ((image * rows + y) * columns + x) * channels;
    }
  }
  return pixels;
}

/// One call of `winograd_conv`.
struct Job {
  /// Computes `count` tiles from `first`.
  void run(ThreadPool& pool, int64_t first, int64_t count) {
    const int64_t inputs = shape.in_channels;
    const int64_t outputs = shape.out_channels;
    // The extra line keeps the planes in different cache sets.
    const int64_t in_plane = count * inputs + kWidest;
    const int64_t out_plane = count * outputs + kWidest;
    const auto memory = allocate_buffer(kProducts * (in_plane + out_plane) * sizeof(float));
    auto* spread = reinterpret_cast<float*>(memory.get());
    float* products = spread + kProducts * in_plane;
    for_each_range(pool, count, kProducts * inputs, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        HWY_DYNAMIC_DISPATCH(spread_tile)(pixels_at<4>(shape, first + i, true, x).data(), inputs,
                                          spread + i * inputs, in_plane);
      }
    });
    std::array<MatmulOperands, kProducts> batch;
    for (int i = 0; i < kProducts; ++i) {
      batch[i] = {.a = spread + i * in_plane, .c = products + i * out_plane, .packed = &weights[i]};
    }
    batched_matmul(pool, {count, outputs, inputs}, batch);
    for_each_range(pool, count, kProducts * outputs, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        finish_tile(first + i, products + i * outputs, out_plane);
      }
    });
  }

  void finish_tile(int64_t tile, const float* products, int64_t plane) {
    const int64_t channels = shape.out_channels;
    const auto pixels = pixels_at<2>(shape, tile, false, y);
    Epilogue epilogue{stages};
    const Limits limits = epilogue.take_limits();
    if (!HWY_DYNAMIC_DISPATCH(combine_tile)(products, plane, channels, bias, limits,
                                            pixels.data())) {
      is_finite = false;
    }
    for (const float* pixel : pixels) {
      if (pixel != nullptr && !epilogue.stages.empty()) {
        const int64_t row = (pixel - y) / channels;
        epilogue.finish({row, row + 1, 0, channels}, y, channels);
      }
    }
  }

  const ConvShape& shape;
  const std::vector<PackedMatrix>& weights;
  const float* x;
  const float* bias;
  Stages stages;
  float* y;
  std::atomic<bool> is_finite = true;
};

/// Row `i` of the weights' transform, applied to three values.
double mix(int i, double first, double second, double third) {
  return i == 0 ? first : (i == 3 ? third : (first + (i == 1 ? second : -second) + third) / 2);
}

}  // namespace

bool suits_winograd(const ConvShape& shape) {
  const auto is_plain = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto is_wide = [](int64_t channels) { return channels >= 32 && channels % kWidest == 0; };
  const Axis& depth = shape.axes[0];
  // With fewer tiles, the time goes into reading the weights, which the method makes larger.
  return !shape.is_transposed && shape.groups == 1 && depth.kernel == 1 && depth.input == 1 &&
         depth.output == 1 && depth.pad_before == 0 && is_plain(shape.axes[1]) &&
         is_plain(shape.axes[2]) && is_wide(shape.in_channels) && is_wide(shape.out_channels) &&
         tile_count(shape) >= 24;
}

std::vector<PackedMatrix> winograd_weights(ThreadPool& pool, const ConvShape& shape,
                                           const float* weights) {
  std::vector<PackedMatrix> packed;
  std::vector<float> matrix(shape.out_channels * shape.in_channels);
  for (int i = 0; i < kProducts; ++i) {
    for (size_t filter = 0; filter < matrix.size(); ++filter) {
      const float* g = weights + 9 * filter;
      matrix[filter] =
          static_cast<float>(mix(i / 4, mix(i % 4, g[0], g[1], g[2]), mix(i % 4, g[3], g[4], g[5]),
                                 mix(i % 4, g[6], g[7], g[8])));
    }
    packed.emplace_back(pool, MatmulShape{0, shape.out_channels, shape.in_channels, true},
                        matrix.data());
  }
  return packed;
}

bool winograd_conv(ThreadPool& pool, const ConvShape& shape,
                   const std::vector<PackedMatrix>& weights, const float* x, const float* bias,
                   Stages stages, float* y) {
  // Few enough tiles at a time for their transforms to stay in the L2 cache.
  constexpr int64_t kBlockTiles = 54;
  Job job{shape, weights, x, bias, stages, y};
  const int64_t tiles = tile_count(shape);
  if (tiles < kBlockTiles * pool.size()) {
    job.run(pool, 0, tiles);
    return job.is_finite;
  }
  const int64_t blocks = divide_up(tiles, kBlockTiles * pool.size()) * pool.size();
  pool.parallel_for(blocks, [&](int64_t block) {
    ThreadPool alone(1);
    const int64_t first = tiles * block / blocks;
    job.run(alone, first, tiles * (block + 1) / blocks - first);
  });
  return job.is_finite;
}

}  // namespace aneroid::kernels
#endif
