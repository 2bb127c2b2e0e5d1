#pragma once

#include <cmath>

#include "ops/checks.h"

namespace aneroid::ops {

/// What lies outside an image, in the order of MIL's `padding_mode`.
enum class Border : uint8_t { Constant, Clamp, Reflect, Symmetric };

/// The pixel that stands for `place` on an axis of `size`, or -1 for the padding value.
inline int64_t pixel_index(Border border, double place, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  if (place >= 0 && place <= last) {
    return static_cast<int64_t>(place);
  }
  if (border == Border::Constant || !std::isfinite(place) || size == 0) {
    return -1;
  }
  if (border == Border::Clamp || size == 1) {
    return place < 0 ? 0 : size - 1;
  }
  const int64_t repeat = border == Border::Symmetric ? 1 : 0;
  const int64_t period = 2 * (size - 1 + repeat);
  const int64_t phase = (static_cast<int64_t>(std::fmod(place, period)) + period) % period;
  return phase < size ? phase : period - repeat - phase;
}

/// How `resample` and `affine` read their coordinates and their image.
struct Sampling {
  explicit Sampling(const OpCall& call)
      : is_nearest(choice(call, "sampling_mode", {"bilinear", "nearest"}) == 1),
        border(static_cast<Border>(
            choice(call, "padding_mode", {"constant", "border", "reflection", "symmetric"}))),
        range(choice(call, "coordinates_mode",
                     {"unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one"})),
        aligns_corners(call.flag("align_corners")) {}

  double to_pixels(double coordinate, int64_t size) const {
    if (range == 0) {
      return coordinate;
    }
    const double unit = range == 1 ? (coordinate + 1) / 2 : coordinate;
    return aligns_corners ? unit * static_cast<double>(size - 1)
                          : unit * static_cast<double>(size) - 0.5;
  }

  bool is_nearest;
  Border border;
  int range;
  bool aligns_corners;
};

}  // namespace aneroid::ops
