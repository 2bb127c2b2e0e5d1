// Interpolation, in PyTorch's fp32 arithmetic. Where the sizes are fixed, that all folds away.
#include <algorithm>
#include <array>
#include <cmath>

#include <ranges>
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// The resizing of one axis.
struct Stretch {
  Dim from;
  Dim to;
  /// As the call gives it, or 0.
  double factor;
  bool aligns_corners;

  /// Input positions per output position.
  Var step(Var x) const {
    if (aligns_corners) {
      return real(x, (from - 1) * least_of(to - 1, 1)) / real(x, most_of(to - 1, 1));
    }
    return factor > 0 ? x.builder().number(DType::F32, 1 / factor) : real(x, from) / real(x, to);
  }
  /// The same for the filters that copy an axis whose size stays, whatever the factor.
  Var step_unless_same(Var x) const {
    return where(equal(whole(x, to), whole(x, from)), 1.0, step(x));
  }
  Var clamped(Var places) const {
    return minimum(maximum(cast(places, DType::I64), 0), whole(places, from - 1));
  }
  /// By how many times it grows, if that is whole and fixed; else 0.
  int64_t whole_factor() const {
    if (!from.is_known() || !to.is_known()) {
      return factor == std::floor(factor) ? static_cast<int64_t>(factor) : 0;
    }
    const int64_t times = to.known() / from.known();
    const bool is_stated = aligns_corners || factor == 0 || factor == static_cast<double>(times);
    return to.known() % from.known() == 0 && is_stated ? times : 0;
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

/// PyTorch rounds the product down in double precision, which a device lacks. So a size that varies
/// is multiplied by a fraction, which must give the same for every size that it can have.
Dim scaled_size(Var x, int axis, double factor) {
  const auto scaled = [&](int64_t length) {
    return static_cast<int64_t>(static_cast<double>(length) * factor);
  };
  require(factor > 0 && factor < 1 << 16, "cannot resize by {}", factor);
  if (size(x, axis).is_known()) {
    return scaled(size(x, axis).known());
  }
  constexpr int64_t kLongest = 1 << 16;
  const int64_t longest =
      largest_size(x, axis) == kUnknown ? kLongest : std::min(largest_size(x, axis), kLongest);
  for (int64_t below = 1; below <= 1024; ++below) {
    const int64_t above = std::llround(factor * static_cast<double>(below));
    if (std::ranges::all_of(std::views::iota(int64_t{1}, longest + 1), [&](int64_t length) {
          return length * above / below == scaled(length);
        })) {
      return size(x, axis) * above / below;
    }
  }
  fail("a size that varies cannot be scaled by {} exactly; give `size` instead", factor);
}

Stretch stretch_of(Call c, int axis, int count) {
  const double factor = factor_of(c, axis, count);
  const Dims asked = c.has("output_size") ? c.dim_list("output_size") : Dims();
  require(asked.size() <= 1 || std::ssize(asked) == count, "`output_size` must have {} values",
          count);
  const Dim from = size(c.self(), axis + 2);
  const Dim to =
      asked.empty() ? scaled_size(c.self(), axis + 2, factor) : asked[axis % asked.size()];
  require(!from.is(0) && (!to.is_known() || (to.known() > 0 && to.known() < 1 << 26)),
          "cannot resize {} to {}", from.or_unknown(), to.or_unknown());
  return {from, to, factor, c.flag("align_corners")};
}

Var nearest(Var x, int axis, const Stretch& stretch, bool is_exact) {
  const Var places = ramp(x.builder(), stretch.to);
  Var step = stretch.step(x);
  // PyTorch takes these two ratios as they are, whatever factor led to them.
  for (int64_t times = 1; times <= 2 && !is_exact && stretch.factor > 0; ++times) {
    step = where(equal(whole(x, stretch.to), whole(x, stretch.from * times)),
                 1 / static_cast<double>(times), step);
  }
  const Var sources = stretch.clamped(floor((places + (is_exact ? 0.5 : 0)) * step));
  return sources.constant() ? gather(x, axis, sources.constant()->to_ints())
                            : gather(x, axis, sources);
}

/// An input position for each output, and its weight there.
struct Neighbour {
  Var places;
  Var weights;
};

std::vector<Neighbour> neighbours_of(Var x, const Stretch& stretch, bool is_cubic) {
  const Var places = ramp(x.builder(), stretch.to);
  const Var step = is_cubic ? stretch.step(x) : stretch.step_unless_same(x);
  const Var exact = stretch.aligns_corners ? places * step : (places + 0.5) * step - 0.5;
  const Var source = is_cubic ? exact : maximum(exact, 0);
  const Var past = source - floor(source);
  std::vector<Neighbour> neighbours;
  for (const Var weights : is_cubic ? cubic_weights(past) : Vars{1 - past, past}) {
    const auto offset = static_cast<double>(std::ssize(neighbours) - (is_cubic ? 1 : 0));
    neighbours.push_back({stretch.clamped(floor(source) + offset), weights});
  }
  return neighbours;
}

Var interpolated(Var x, int axis, const Stretch& stretch, bool is_cubic) {
  if (stretch.to == stretch.from && !is_cubic) {
    return x;
  }
  const std::vector<Neighbour> neighbours = neighbours_of(x, stretch, is_cubic);
  constexpr int64_t kLargestMatrix = 1 << 24;
  const Dim cells = stretch.to * stretch.from;
  if (!cells.is_known() || cells.known() > kLargestMatrix) {
    Var sum = like(x, 0);
    for (const auto& [places, weights] : neighbours) {
      sum = sum + gather(x, axis, places) * along(weights, axis, x.rank());
    }
    return sum;
  }
  // A product stays on the Neural Engine, unlike a gather.
  std::vector<double> matrix(cells.known());
  for (const Neighbour& neighbour : neighbours) {
    const Ints places = neighbour.places.constant().value().to_ints();
    const std::vector<double> weights = neighbour.weights.constant().value().to_reals();
    for (size_t i = 0; i < places.size(); ++i) {
      matrix[i * stretch.from.known() + places[i]] += weights[i];
    }
  }
  return mixed_along(x, axis,
                     x.builder().constant(Tensor::from_reals(
                         x.dtype(), shape_of({stretch.to, stretch.from}), matrix)));
}

/// Keys' cubic kernel, within 1 of its centre and from there to 2.
Var cubic_near(Var distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}

Var cubic_far(Var distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

/// The filter widens as the image shrinks, so that every pixel counts.
Var antialiased(Var x, int axis, const Stretch& stretch, bool is_cubic) {
  if (stretch.to == stretch.from) {
    return x;
  }
  const Var step = stretch.step_unless_same(x);
  const Var centres = unsqueeze((ramp(x.builder(), stretch.to) + 0.5) * step, 1);
  const Var distance = abs(ramp(x.builder(), stretch.from) + 0.5 - centres) / maximum(step, 1);
  const Var weights = is_cubic ? where(less(distance, 1), cubic_near(minimum(distance, 1), -0.5),
                                       cubic_far(minimum(distance, 2), -0.5))
                               : maximum(1 - distance, 0);
  return mixed_along(x, axis, weights / reduce("reduce_sum", weights, {1}));
}

/// MIL's own op, where it is known to agree with PyTorch: an image grows by whole factors.
std::optional<Var> whole_upsampling(Var x, std::vector<Stretch> stretches, Filter filter) {
  if (stretches.size() > 2 || filter == Filter::Cubic || !is_float(x.dtype()) ||
      std::ranges::count(stretches, 0, &Stretch::whole_factor) > 0) {
    return std::nullopt;
  }
  const bool is_line = stretches.size() == 1;
  std::vector<Given> arguments = {
      {"x", is_line ? unsqueeze(x, 2) : x},
      {"scale_factor_height", is_line ? 1 : stretches[0].whole_factor()},
      {"scale_factor_width", stretches.back().whole_factor()}};
  if (filter == Filter::Linear) {
    arguments.emplace_back("align_corners", stretches[0].aligns_corners);
  }
  const Var y = x.builder().op(
      filter == Filter::Linear ? "upsample_bilinear" : "upsample_nearest_neighbor", arguments);
  return is_line ? squeeze(y, 2) : y;
}

Var upsample(Call c, Filter filter, bool antialiases) {
  Var x = c.x();
  const int count = x.rank() - 2;
  require(count >= 1 && count <= 3, "the input has rank {}", x.rank());
  std::vector<Stretch> stretches;
  stretches.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    stretches.push_back(stretch_of(c, axis, count));
  }
  if (const auto grown = antialiases ? std::nullopt : whole_upsampling(x, stretches, filter)) {
    return *grown;
  }
  const bool picks = filter == Filter::Nearest || filter == Filter::NearestExact;
  require(picks || is_float(x.dtype()),
          "interpolating integers is not supported; cast them to floats");
  const auto blended = antialiases ? antialiased : interpolated;
  for (int axis = 0; axis < count; ++axis) {
    x = picks ? nearest(x, axis + 2, stretches[axis], filter == Filter::NearestExact)
              : blended(x, axis + 2, stretches[axis], filter == Filter::Cubic);
  }
  return x;
}

AtenOp upsampling(std::string_view names, std::string_view parameters, Filter filter,
                  bool antialiases = false) {
  return {names, parameters, [=](Call c) { return upsample(c, filter, antialiases); }};
}

}  // namespace

Vars cubic_weights(Var past) {
  constexpr double kPyTorchs = -0.75;
  return {cubic_far(past + 1, kPyTorchs), cubic_near(past, kPyTorchs),
          cubic_near(1 - past, kPyTorchs), cubic_far(2 - past, kPyTorchs)};
}

Family resizing_ops() {
  constexpr std::string_view kPicking =
      "input output_size scale_factors | self output_size scales_h scales_w | scales scales_d";
  constexpr std::string_view kBlending =
      "input output_size align_corners scale_factors | self output_size align_corners scales_h "
      "scales_w | scales scales_d";
  return {
      upsampling("upsample_nearest1d upsample_nearest2d upsample_nearest3d", kPicking,
                 Filter::Nearest),
      upsampling("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
                 kPicking, Filter::NearestExact),
      upsampling("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", kBlending,
                 Filter::Linear),
      upsampling("upsample_bicubic2d", kBlending, Filter::Cubic),
      upsampling("_upsample_bilinear2d_aa", kBlending, Filter::Linear, true),
      upsampling("_upsample_bicubic2d_aa", kBlending, Filter::Cubic, true),
  };
}

}  // namespace aneroid::lower
