// Padding, interpolation and sampling.
#include <algorithm>
#include <array>
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Var padded(Call c, std::string_view parameter, std::string_view mode) {
  const Ints amounts = c.integers(parameter);
  Var x = c.x();
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * int64_t{x.rank()},
          "`{}` has {} values", parameter, amounts.size());
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = x.rank() - 1 - static_cast<int>(i / 2);
    x = mode == "constant" ? pad(x, axis, amounts[i], amounts[i + 1], c.real("value", 0))
                           : pad_with_copies(x, axis, amounts[i], amounts[i + 1], mode);
  }
  return x;
}

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// The resizing of one axis, in PyTorch's fp32 arithmetic.
struct Stretch {
  int64_t from;
  int64_t to;
  /// Input positions per output position.
  float step;
  bool aligns_corners;

  float source(int64_t index) const {
    const auto position = static_cast<float>(index);
    return aligns_corners ? step * position : step * (position + 0.5F) - 0.5F;
  }
  int64_t clamped(int64_t index) const { return std::clamp<int64_t>(index, 0, from - 1); }
  bool is_whole() const {
    return to % from == 0 && step == static_cast<float>(from) / static_cast<float>(to);
  }
};

/// The factor that the call gives for spatial `axis` of `count`, or 0.
double factor_of(Call c, int axis, int count) {
  constexpr std::array kNames = {"scales_d", "scales_h", "scales_w"};
  if (c.has("scale_factors")) {
    require(std::ssize(c.arg("scale_factors").items) == count,
            "`scale_factors` must have {} values", count);
    return c.arg("scale_factors").items[axis].real;
  }
  return c.real(count == 1 ? "scales" : kNames.at(3 - count + axis), 0);
}

Stretch stretch_of(Call c, int axis, int count) {
  const int64_t from = size(c.x(), axis + 2).known();
  const double factor = factor_of(c, axis, count);
  const double to = c.has("output_size")
                        ? static_cast<double>(c.per_axis("output_size", count, 1, {})[axis])
                        : std::floor(static_cast<double>(from) * factor);
  require(from > 0 && to >= 1 && to * static_cast<double>(from) < 1 << 26, "cannot resize {} to {}",
          from, to);
  Stretch stretch{from, static_cast<int64_t>(to), 0, c.flag("align_corners")};
  if (stretch.aligns_corners) {
    stretch.step = to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1) : 0;
  } else {
    stretch.step = factor > 0 ? static_cast<float>(1 / factor)
                              : static_cast<float>(from) / static_cast<float>(to);
  }
  return stretch;
}

/// Keys' cubic kernel with PyTorch's a = -0.75.
template <typename T>
T cubic_near(T distance) {
  return (distance * 1.25 - 2.25) * distance * distance + 1;
}
template <typename T>
T cubic_far(T distance) {
  return ((distance * -0.75 + 3.75) * distance - 6) * distance + 3;
}
template <typename T>
std::array<T, 4> cubic_weights(T past) {
  return {cubic_far(past + 1), cubic_near(past), cubic_near(1 - past), cubic_far(2 - past)};
}

Var nearest(Var x, int axis, const Stretch& stretch, bool is_exact) {
  Ints sources;
  for (int64_t i = 0; i < stretch.to; ++i) {
    const bool doubles = !is_exact && stretch.to == 2 * stretch.from;
    sources.push_back(doubles
                          ? i / 2
                          : stretch.clamped(static_cast<int64_t>(
                                (static_cast<float>(i) + (is_exact ? 0.5F : 0)) * stretch.step)));
  }
  return !is_exact && stretch.to == stretch.from ? x : gather(x, axis, sources);
}

Var interpolated(Var x, int axis, const Stretch& stretch, bool is_cubic) {
  if (stretch.to == stretch.from && !is_cubic) {
    return x;
  }
  std::vector<double> weights(stretch.to * stretch.from);
  for (int64_t i = 0; i < stretch.to; ++i) {
    const double source = is_cubic ? stretch.source(i) : std::max(stretch.source(i), 0.0F);
    const double past = source - std::floor(source);
    const std::array<double, 4> taps =
        is_cubic ? cubic_weights(past) : std::array{0.0, 1 - past, past, 0.0};
    for (int tap = 0; tap < 4; ++tap) {
      weights[i * stretch.from +
              stretch.clamped(static_cast<int64_t>(std::floor(source)) - 1 + tap)] += taps.at(tap);
    }
  }
  const Var matrix =
      x.builder().constant(Tensor::from_reals(x.dtype(), {stretch.to, stretch.from}, weights));
  return swap_axes(linear(swap_axes(x, axis, -1), matrix, std::nullopt), axis, -1);
}

/// MIL's own op, where it is known to agree with PyTorch: an image grows by whole factors.
std::optional<Var> whole_upsampling(Var x, const std::vector<Stretch>& stretches, Filter filter) {
  const auto suits = [](const Stretch& s) {
    return s.aligns_corners ? s.to % s.from == 0 : s.is_whole();
  };
  if (stretches.size() != 2 || filter == Filter::Cubic || !is_float(x.dtype()) ||
      !std::ranges::all_of(stretches, suits)) {
    return std::nullopt;
  }
  std::vector<Given> arguments = {{"x", x},
                                  {"scale_factor_height", stretches[0].to / stretches[0].from},
                                  {"scale_factor_width", stretches[1].to / stretches[1].from}};
  if (filter == Filter::Linear) {
    arguments.emplace_back("align_corners", stretches[0].aligns_corners);
  }
  return x.builder().op(
      filter == Filter::Linear ? "upsample_bilinear" : "upsample_nearest_neighbor", arguments);
}

Var upsample(Call c, Filter filter) {
  Var x = c.x();
  const int count = x.rank() - 2;
  require(count >= 1 && count <= 3, "the input has rank {}", x.rank());
  std::vector<Stretch> stretches;
  stretches.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    stretches.push_back(stretch_of(c, axis, count));
  }
  if (const std::optional<Var> whole = whole_upsampling(x, stretches, filter)) {
    return *whole;
  }
  const bool picks = filter == Filter::Nearest || filter == Filter::NearestExact;
  require(picks || is_float(x.dtype()), "interpolating integers is not supported");
  for (int axis = 0; axis < count; ++axis) {
    x = picks ? nearest(x, axis + 2, stretches[axis], filter == Filter::NearestExact)
              : interpolated(x, axis + 2, stretches[axis], filter == Filter::Cubic);
  }
  return x;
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
    const Dims places = part(sizes(grid_), 1, count + 1);
    const Var points = reshape(grid_, {size(grid_, 0), 1, product(places), count});
    std::vector<Tap> taps = {{like(x_, 0), like(x_, 1)}};
    for (int axis = 0; axis < count; ++axis) {
      taps = extended(taps, select(points, 3, count - 1 - axis), size(x_, axis + 2).known());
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

  Var brought_inside(Var position, double length) const {
    if (padding_ == kReflection) {
      const double low = aligns_ ? 0 : -0.5;
      const double span = aligns_ ? length - 1 : length;
      position =
          span == 0 ? position * 0 : (low + span) - abs(mod(position - low, 2 * span) - span);
    }
    return padding_ == kZeros ? position : clamp(position, 0, length - 1);
  }

  std::vector<Tap> taps_along(Var coordinate, double length) const {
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
  std::vector<Tap> extended(const std::vector<Tap>& taps, Var coordinate, int64_t length) const {
    const auto extent = static_cast<double>(length);
    std::vector<Tap> result;
    for (const Tap& next : taps_along(coordinate, extent)) {
      const Var is_inside = at_least(next.position, 0) & less(next.position, extent);
      const Var index = cast(where(is_inside, next.position, 0.0), DType::I64);
      for (const Tap& tap : taps) {
        result.push_back({cast(tap.position, DType::I64) * extent + index,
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
  const Ints shape = c.integers("size");
  require(shape.size() == 4 || shape.size() == 5, "`size` must have 4 or 5 values");
  const Dims places = part(dims(shape), 2);
  const int count = static_cast<int>(places.size());
  Vars coordinates = {full(c.builder(), places, DType::F32, 1)};
  for (int axis = 0; axis < count; ++axis) {
    const auto length = static_cast<double>(shape[axis + 2]);
    const Var centred = cast(arange(c.builder(), places[axis]), DType::F32) * 2 - (length - 1);
    coordinates.insert(
        coordinates.begin(),
        expand(along(centred / (c.flag("align_corners") ? std::max(length - 1, 1.0) : length), axis,
                     count),
               places));
  }
  const Var grid = matmul(reshape(stack(coordinates, -1), {1, -1, count + 1}), c.x(), true);
  return reshape(grid, joined(joined({size(c.x(), 0)}, places), {count}));
}

AtenOp upsampling(std::string_view names, std::string_view parameters, Filter filter) {
  return {names, parameters, [filter](Call c) { return upsample(c, filter); }};
}

}  // namespace

Family resizing_ops() {
  constexpr std::string_view kPicking =
      "input output_size scale_factors | self output_size scales_h scales_w | scales scales_d";
  constexpr std::string_view kBlending =
      "input output_size align_corners scale_factors | self output_size align_corners scales_h "
      "scales_w | scales scales_d";
  return {
      {"affine_grid_generator", "theta size align_corners", affine_grid},
      {"constant_pad_nd", "self pad value", [](Call c) { return padded(c, "pad", "constant"); },
       Aliasing::Moves},
      {"grid_sampler grid_sampler_2d grid_sampler_3d",
       "input grid interpolation_mode padding_mode align_corners",
       [](Call c) { return GridSampler(c).sample(); }},
      {"pad", "self pad mode value",
       [](Call c) { return padded(c, "pad", c.text("mode", "constant")); }, Aliasing::Moves},
      {"reflection_pad1d reflection_pad2d reflection_pad3d", "self padding",
       [](Call c) { return padded(c, "padding", "reflect"); }, Aliasing::Moves},
      {"replication_pad1d replication_pad2d replication_pad3d", "self padding",
       [](Call c) { return padded(c, "padding", "replicate"); }, Aliasing::Moves},
      upsampling("upsample_nearest1d upsample_nearest2d upsample_nearest3d", kPicking,
                 Filter::Nearest),
      upsampling("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
                 kPicking, Filter::NearestExact),
      upsampling("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", kBlending,
                 Filter::Linear),
      upsampling("upsample_bicubic2d", kBlending, Filter::Cubic),
  };
}

}  // namespace aneroid::lower
