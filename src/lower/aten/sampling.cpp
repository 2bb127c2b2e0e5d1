// Ops that read an image between its pixels.
#include <algorithm>
#include <cmath>

#include <array>
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// MIL's bilinear sampling. `points` is [batch, height, width, 2], from -1 to 1, the column first.
Var resampled(Var x, Var points, std::string_view padding, bool aligns_corners) {
  return x.builder().op("resample", {{"x", x},
                                     {"coordinates", points},
                                     {"sampling_mode", "bilinear"},
                                     {"padding_mode", padding},
                                     {"padding_value", like(x, 0)},
                                     {"coordinates_mode", "normalized_minus_one_to_one"},
                                     {"align_corners", aligns_corners}});
}

/// Samples an image or a volume at the places that a grid names.
class GridSampler {
 public:
  explicit GridSampler(Call c)
      : x_(c.x()),
        grid_(c.value("grid")),
        mode_(c.integer("interpolation_mode")),
        padding_(c.integer("padding_mode")),
        aligns_(c.flag("align_corners")) {}

  Var sample() const {
    const int count = x_.rank() - 2;
    require(count >= 2 && count <= 3 && size(grid_, -1).is(count),
            "the grid does not suit the input");
    // MIL's own op has no cubic mode, and rounds a tie between two pixels otherwise.
    if (count == 2 && mode_ == kLinear) {
      const std::array names = {"constant", "border", aligns_ ? "reflection" : "symmetric"};
      require(padding_ >= kZeros && padding_ <= kReflection, "there is no padding {}", padding_);
      return resampled(x_, grid_, names.at(padding_), aligns_);
    }
    const Dims places = part(sizes(grid_), 1, count + 1);
    const Var points = reshape(grid_, {size(grid_, 0), 1, product(places), count});
    std::vector<Tap> taps = {{like(x_, 0), like(x_, 1)}};
    for (int axis = 0; axis < count; ++axis) {
      taps = extended(taps, select(points, 3, count - 1 - axis), size(x_, axis + 2));
    }
    const Dims result = {size(x_, 0), size(x_, 1), product(places)};
    Var sum = like(x_, 0);
    for (const Tap& tap : taps) {
      sum = sum + gather_along(flatten(x_, 2), 2, expand(cast(tap.position, DType::I64), result)) *
                      tap.weight;
    }
    return reshape(sum, joined(part(result, 0, 2), places));
  }

 private:
  enum Mode : uint8_t { kLinear, kNearest, kCubic };
  enum Padding : uint8_t { kZeros, kBorder, kReflection };

  struct Tap {
    Var position;
    Var weight;
  };

  Var brought_inside(Var position, Var length) const {
    if (padding_ == kReflection) {
      const double low = aligns_ ? 0 : -0.5;
      const Var span = aligns_ ? length - 1 : length;
      // An axis of one pixel has no span, and the limits below then decide.
      position = (span + low) - abs(mod(position - low, maximum(span * 2, 1)) - span);
    }
    return padding_ == kZeros ? position : minimum(maximum(position, 0), length - 1);
  }

  std::vector<Tap> taps_along(Var coordinate, Var length) const {
    const Var exact =
        aligns_ ? (coordinate + 1) * ((length - 1) / 2) : ((coordinate + 1) * length - 1) * 0.5;
    const Var position = mode_ == kCubic ? exact : brought_inside(exact, length);
    const Var below = floor(position);
    const Var past = position - below;
    if (mode_ != kCubic) {
      return mode_ == kNearest ? std::vector<Tap>{{unary("round", position), like(past, 1)}}
                               : std::vector<Tap>{{below, 1 - past}, {below + 1, past}};
    }
    std::vector<Tap> taps;
    for (const Var weight : cubic_weights(past)) {
      taps.push_back(
          {brought_inside(below + (static_cast<double>(taps.size()) - 1), length), weight});
    }
    return taps;
  }

  /// Each of `taps` with each tap of one more axis.
  std::vector<Tap> extended(const std::vector<Tap>& taps, Var coordinate, const Dim& length) const {
    const Var extent = real(x_, length);
    std::vector<Tap> result;
    for (const Tap& next : taps_along(coordinate, extent)) {
      const Var is_inside = at_least(next.position, 0) & less(next.position, extent);
      const Var index = cast(where(is_inside, next.position, 0.0), DType::I64);
      for (const Tap& tap : taps) {
        result.push_back({cast(tap.position, DType::I64) * whole(x_, length) + index,
                          tap.weight * where(is_inside, next.weight, 0.0)});
      }
    }
    return result;
  }

  Var x_;
  Var grid_;
  int64_t mode_;
  int64_t padding_;
  bool aligns_;
};

Lowered affine_grid(Call c) {
  const Dims shape = c.dim_list("size");
  require(shape.size() == 4 || shape.size() == 5, "`size` must have 4 or 5 values");
  const Dims places = part(shape, 2);
  const int count = static_cast<int>(places.size());
  Vars coordinates = {full(c.builder(), places, DType::F32, 1)};
  for (int axis = 0; axis < count; ++axis) {
    const Var length = real(c.x(), places[axis]);
    const Var centred = ramp(c.builder(), places[axis]) * 2 - (length - 1);
    const Var span = c.flag("align_corners") ? maximum(length - 1, 1) : length;
    coordinates.insert(coordinates.begin(), expand(along(centred / span, axis, count), places));
  }
  const Var grid = matmul(reshape(stack(coordinates, -1), {1, -1, count + 1}), c.x(), true);
  return reshape(grid, joined(joined({size(c.x(), 0)}, places), {count}));
}

/// Along the image's `axis`, where each place of a deformable kernel reads for each output, as
/// [batch * groups of offsets, kernel places, height, width], from -1 to 1.
Var deformed_places(Call c, int axis, const Dim& samples) {
  const Var offset = c.value("offset");
  const Shape kernel = c.value("weight").shape();
  const auto setting = [&](std::string_view stem) {
    return c.real(fmt::format("{}_{}", stem, axis == 2 ? 'h' : 'w'));
  };
  const Var within =
      expand(along(ramp(c.builder(), kernel[axis]), axis - 2, 2), {kernel[2], kernel[3]});
  const Var fixed = along(within, 0, 3) * setting("dilation") - setting("pad") +
                    along(ramp(c.builder(), size(offset, axis)), axis, 4) * setting("stride");
  const Var moves = reshape(slice(offset, 1, axis - 2, INT64_MAX, 2),
                            {samples, kernel[2] * kernel[3], size(offset, 2), size(offset, 3)});
  const Var pixel = 2 / real(offset, size(c.x(), axis));
  return moves * pixel + ((fixed + 0.5) * pixel - 1);
}

/// Samples the image at each place of the kernel, and mixes those with a 1 by 1 convolution.
Lowered deformable_convolution(Call c) {
  const Var x = c.x();
  const Var weight = c.value("weight");
  require(x.rank() == 4 && weight.rank() == 4 && weight.type().is_static(),
          "it takes images, and a kernel of a fixed size");
  const int64_t groups = c.per_axis("offset_groups", 1, 1, {})[0];
  const Dim samples = size(x, 0) * groups;
  const Var points = stack(
      {flatten(deformed_places(c, 3, samples), 2), flatten(deformed_places(c, 2, samples), 2)}, -1);
  Var patches = resampled(reshape(x, {samples, size(x, 1) / groups, size(x, 2), size(x, 3)}),
                          points, "constant", false);
  if (c.flag("use_mask")) {
    patches = patches * reshape(c.value("mask"), {samples, 1, size(points, 1), size(points, 2)});
  }
  const Dims image = part(sizes(c.value("offset")), 2);
  const Var mixed = c.builder().op(
      "conv", {{"x", reshape(patches, joined({size(x, 0), size(x, 1) * size(points, 1)}, image))},
               {"weight", reshape(weight, {size(weight, 0), product(sizes(weight), 1), 1, 1})},
               {"groups", c.integer("groups")}});
  return mixed + along(c.value("bias"), 1, 4);
}

}  // namespace

Family sampling_ops() {
  return {
      {"affine_grid_generator", "theta size align_corners", affine_grid},
      {"grid_sampler grid_sampler_2d grid_sampler_3d",
       "input grid interpolation_mode padding_mode align_corners",
       [](Call c) { return GridSampler(c).sample(); }},
      {"torchvision::deform_conv2d",
       "input weight offset mask bias stride_h stride_w pad_h pad_w dilation_h dilation_w groups "
       "offset_groups use_mask",
       deformable_convolution},
  };
}

}  // namespace aneroid::lower
