#include "host/photos.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace aneroid {
namespace {

/// The weights of the old pixels from `first` on, for one new pixel.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// A triangle that widens as the photo shrinks, which is Pillow's bilinear filter.
std::vector<Taps> taps_for(int64_t from, int64_t to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * step;
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    for (int64_t at = taps.first; at < std::min<int64_t>(std::llround(centre + reach), from);
         ++at) {
      taps.weights.push_back(
          std::max(1 - std::abs(static_cast<double>(at) + 0.5 - centre) / reach, 0.0));
    }
    const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    std::ranges::for_each(taps.weights, [&](double& weight) { weight /= total; });
  }
  return all;
}

template <typename At>
float blended(const Taps& taps, At at) {
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(taps.weights); ++i) {
    sum += taps.weights[i] * at(taps.first + i);
  }
  return static_cast<float>(sum);
}

/// ITU-R BT.601.
double grey_of(const uint8_t* rgb) {
  return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
}

}  // namespace

bool is_photo(const Tensor& array) {
  return array.dtype() == DType::U8 && array.rank() == 3 && array.shape()[2] == 3 &&
         array.count() > 0;
}

Tensor pixels_of(const Tensor& photo, const Shape& shape, bool is_bgr) {
  const int64_t old_height = photo.shape()[0];
  const int64_t old_width = photo.shape()[1];
  const std::vector<Taps> rows = taps_for(old_height, shape.at(2));
  const std::vector<Taps> columns = taps_for(old_width, shape.at(3));
  const Bytes decoded = photo.bytes();
  const uint8_t* given = decoded.data();
  Tensor pixels = Tensor::allocate(DType::F32, shape);
  float* out = pixels.mutable_data<float>();
  std::vector<float> line(old_width);
  for (int64_t channel = 0; channel < shape[1]; ++channel) {
    for (const Taps& row : rows) {
      for (int64_t x = 0; x < old_width; ++x) {
        line[x] = blended(row, [&](int64_t y) -> double {
          const uint8_t* rgb = given + 3 * (y * old_width + x);
          return shape[1] == 1 ? grey_of(rgb) : rgb[is_bgr ? 2 - channel : channel];
        });
      }
      for (const Taps& column : columns) {
        *out++ = std::round(blended(column, [&](int64_t x) { return line[x]; }));
      }
    }
  }
  return pixels;
}

}  // namespace aneroid
