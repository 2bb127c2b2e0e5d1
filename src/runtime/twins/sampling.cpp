// Bilinear sampling, as deformable attention has it. The pixels around a point, and their shares,
// are found once for all channels.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/sampling.h"
#include "runtime/kernels/tasks.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {
namespace {

/// One of the two pixels on an axis that a point lies between. Its index is -1 in the padding.
struct Neighbour {
  int64_t index;
  float share;
};

std::array<Neighbour, 2> neighbours(const ops::Sampling& sampling, float coordinate, int64_t size) {
  const double place = sampling.to_pixels(coordinate, size);
  const double first = std::floor(place);
  return {
      {{ops::pixel_index(sampling.border, first, size), static_cast<float>(1 - (place - first))},
       {ops::pixel_index(sampling.border, first + 1, size), static_cast<float>(place - first)}}};
}

/// Writes every channel of one point of an image that has its channels last.
void sample_point(const ops::Sampling& sampling, const Shape& shape, const float* image,
                  const float* padding, const float* point, float* __restrict out) {
  const int64_t channels = shape[1];
  const std::array columns = neighbours(sampling, point[0], shape[3]);
  std::fill_n(out, channels, 0.0F);
  for (const Neighbour& row : neighbours(sampling, point[1], shape[2])) {
    for (const Neighbour& column : columns) {
      const float* pixel = row.index < 0 || column.index < 0
                               ? padding
                               : image + (row.index * shape[3] + column.index) * channels;
      const float share = row.share * column.share;
      for (int64_t i = 0; i < channels; ++i) {
        out[i] += share * pixel[i];
      }
    }
  }
}

Strided sample(const Inputs& inputs, const ops::Sampling& sampling, float padding_value,
               bool rounds, const Chain& chain) {
  const Order channels_last = {0, 2, 3, 1};
  const Shape& shape = inputs.call.shape("x");
  const Tensor x = dense(inputs.pool, permuted(inputs.pool, inputs("x"), channels_last));
  const Tensor points = inputs.dense("coordinates");
  const int64_t channels = shape[1];
  const int64_t area = inputs.shape()[2] * inputs.shape()[3];
  const std::vector<float> padding(channels, padding_value);
  Output y(inputs.pool, inputs.shape(), channels_last, 1, rounds, chain);
  float* out = y.data();
  kernels::for_each_range(inputs.pool, shape[0] * area, channels, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      sample_point(sampling, shape, floats(x) + at / area * (x.count() / shape[0]), padding.data(),
                   floats(points) + 2 * at, out + at * channels);
    }
    kernels::Epilogue{y.stages()}.finish({begin, end, 0, channels}, out, channels);
  });
  return y.value();
}

Twin resample(const Site& site) {
  const ops::Sampling sampling(site.call);
  if (sampling.is_nearest || !are_single(site.call, {"x", "coordinates"})) {
    return {};
  }
  return {[sampling, padding = static_cast<float>(site.call.real("padding_value")),
           rounds = site.rounds](const Inputs& inputs, const Chain& chain) {
            return sample(inputs, sampling, padding, rounds, chain);
          },
          true};
}

}  // namespace

std::vector<Maker> sampling_twins() {
  return {{"resample", resample}};
}

}  // namespace aneroid::twins
