#include <algorithm>
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Bounds the tables of positions and weights that a lowering makes.
constexpr int64_t kMaxTable = int64_t{1} << 26;

/// How windows slide along one axis.
struct Sliding {
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  bool rounds_up;

  int64_t span() const { return dilation * (kernel - 1) + 1; }

  /// How much more padding at the end gives PyTorch's windows. The last must start before the
  /// padding does.
  int64_t reach() const {
    return rounds_up ? std::clamp<int64_t>(span() - 1 - padding, 0, stride - 1) : 0;
  }
  Dim windows(const Dim& length) const {
    return (length + (2 * padding + reach() - span())) / stride + 1;
  }
  /// As much of that as the last window may use.
  int64_t overhang(const Dim& length) const {
    return length.is_known()
               ? most_of((windows(length) - 1) * stride + span() - length - 2 * padding, 0).known()
               : reach();
  }
};

std::vector<Sliding> slidings_of(Call c, int count) {
  const Ints kernel = c.per_axis("kernel_size", count, 1, {});
  const Ints stride = c.per_axis("stride", count, 1, kernel);
  const Ints padding = c.per_axis("padding", count, 0, {0});
  const Ints dilation = c.per_axis("dilation", count, 1, {1});
  std::vector<Sliding> slidings;
  slidings.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    slidings.push_back(
        {kernel[axis], stride[axis], padding[axis], dilation[axis], c.flag("ceil_mode")});
  }
  return slidings;
}

/// MIL's own pooling, over the last axes. `overhangs` add to the padding at their ends.
Var pooled(std::string_view type, Var x, const std::vector<Sliding>& slidings,
           const Ints& overhangs, std::vector<Given> arguments = {}) {
  const int count = static_cast<int>(slidings.size());
  Ints kernel;
  Ints strides;
  Ints padding;
  for (int axis = 0; axis < count; ++axis) {
    kernel.push_back(slidings[axis].kernel);
    strides.push_back(slidings[axis].stride);
    padding.insert(padding.end(),
                   {slidings[axis].padding, slidings[axis].padding + overhangs[axis]});
  }
  arguments.insert(arguments.end(), {{"x", with_rank(cast(x, DType::F32), count + 2)},
                                     {"kernel_sizes", kernel},
                                     {"strides", strides},
                                     {"pad_type", "custom"},
                                     {"pad", padding},
                                     {"ceil_mode", false}});
  const Var y = x.builder().op(type, arguments);
  return x.rank() < y.rank() ? squeeze(y, 0) : y;
}

Ints overhangs_of(Var x, const std::vector<Sliding>& slidings) {
  Ints overhangs;
  for (int64_t axis = 0; axis < std::ssize(slidings); ++axis) {
    overhangs.push_back(slidings[axis].overhang(size(x, axis - std::ssize(slidings))));
  }
  return overhangs;
}

/// The positions that each window covers along one axis, as [windows, longest]. A short window
/// repeats one of its positions, which changes no maximum.
using Windows = Var;

void require_small_table(const Dim& rows, const Dim& columns) {
  const Dim cells = rows * columns;
  require(!cells.is_known() || (cells.known() > 0 && cells.known() <= kMaxTable),
          "the windows do not suit the input");
}

Windows sliding_windows(Var x, int axis, const Sliding& sliding) {
  const Dim length = size(x, axis);
  require_small_table(sliding.windows(length), sliding.kernel);
  const auto dilation = static_cast<double>(sliding.dilation);
  const Var starts = unsqueeze(arange(x.builder(), sliding.windows(length)), 1) *
                         static_cast<double>(sliding.stride) -
                     static_cast<double>(sliding.padding);
  const Var first = floor_div(maximum(-starts, 0) + (dilation - 1), dilation);
  const Var last = floor_div(whole(x, length - 1) - starts, dilation);
  require(known_number(reduce("reduce_max", first - last, {0})).value_or(0) <= 0,
          "a window holds only padding");
  return starts + minimum(maximum(arange(x.builder(), sliding.kernel), first), last) * dilation;
}

/// Where each of `count` windows starts, and where it ends, as columns.
std::pair<Var, Var> adaptive_bounds(Var x, int axis, const Dim& count) {
  require_small_table(count, size(x, axis));
  const Var length = whole(x, size(x, axis));
  const Var scaled = unsqueeze(arange(x.builder(), count), 1) * length;
  return {floor_div(scaled, whole(x, count)),
          floor_div(scaled + length + whole(x, count - 1), whole(x, count))};
}

Windows adaptive_windows(Var x, int axis, const Dim& count) {
  const auto [starts, ends] = adaptive_bounds(x, axis, count);
  const Dim longest(reduce("reduce_max", ends - starts, {0}));
  return minimum(starts + arange(x.builder(), longest), ends - 1);
}

/// The largest element of each window over the last axes, and its flat position among them.
Vars largest_in_windows(Var x, const std::vector<Windows>& by_axis) {
  Builder& builder = x.builder();
  const int first = x.rank() - static_cast<int>(by_axis.size());
  require(first >= 0, "the input has too few axes");
  Var positions = full(builder, {1, 1}, DType::I64, 0);
  Dims result = part(sizes(x), 0, first);
  for (int axis = first; axis < x.rank(); ++axis) {
    const Var table = by_axis[axis - first];
    const Var merged =
        unsqueeze(unsqueeze(positions, 1), 3) * size(x, axis).var(builder) + unsqueeze(table, 1);
    positions =
        reshape(merged, {size(positions, 0) * size(table, 0), size(positions, 1) * size(table, 1)});
    result.push_back(size(table, 0));
  }
  const Var members = gather(flatten(x, first), -1, positions);
  const Var chosen = squeeze(argmax(members, -1), -1);
  const Var places =
      gather(flatten(positions), 0,
             chosen + arange(builder, size(positions, 0)) * size(positions, 1).var(builder));
  return {reshape(reduce("reduce_max", members, {-1}, false), result), reshape(places, result)};
}

Vars max_pool(Call c, int count) {
  const Var x = c.x();
  const std::vector<Sliding> slidings = slidings_of(c, count);
  const bool is_plain = is_float(x.dtype()) && std::ranges::all_of(slidings, [](const Sliding& s) {
                          return s.dilation == 1;
                        });
  std::vector<Windows> windows;
  for (int axis = 0; axis < count && (!is_plain || c.results.size() > 1); ++axis) {
    windows.push_back(sliding_windows(x, axis - count, slidings[axis]));
  }
  Vars results = std::ssize(windows) == count ? largest_in_windows(x, windows) : Vars{x};
  results[0] = is_plain ? pooled("max_pool", x, slidings, overhangs_of(x, slidings)) : results[0];
  return results;
}

/// The kernel's length over the number of elements that PyTorch counts, for each window.
Var count_correction(Call c, const Sliding& sliding, const Dim& length) {
  const int64_t margin = c.flag("count_include_pad", true) ? sliding.padding : 0;
  const Var starts = cast(arange(c.builder(), sliding.windows(length)), DType::F32) *
                         static_cast<double>(sliding.stride) -
                     static_cast<double>(sliding.padding);
  const auto kernel = static_cast<double>(sliding.kernel);
  return kernel / (minimum(starts + kernel, real(starts, length + margin)) -
                   maximum(starts, static_cast<double>(-margin)));
}

Var average_pool(Call c, int count) {
  const std::vector<Sliding> slidings = slidings_of(c, count);
  const Ints overhangs = overhangs_of(c.x(), slidings);
  const bool is_plain = !c.has("divisor_override") && std::ranges::count(overhangs, 0) == count;
  const Var y =
      pooled("avg_pool", c.x(), slidings, overhangs,
             {{"exclude_padding_from_average", is_plain && !c.flag("count_include_pad", true)}});
  Var correction = like(y, 1 / c.real("divisor_override", 1));
  for (int axis = 0; axis < count && !is_plain; ++axis) {
    correction =
        c.has("divisor_override")
            ? correction * static_cast<double>(slidings[axis].kernel)
            : correction * along(count_correction(c, slidings[axis], size(c.x(), axis - count)),
                                 axis, count);
  }
  return y * correction;
}

Var window_means(Var x, int axis, const Dim& count) {
  const auto [starts, ends] = adaptive_bounds(x, axis, count);
  const Var places = arange(x.builder(), size(x, axis));
  const Var is_member = at_least(places, starts) & less(places, ends);
  return mixed_along(x, axis, cast(is_member, x.dtype()) / cast(ends - starts, x.dtype()));
}

Dims pooled_sizes(Call c, int count) {
  const Dims asked = c.dim_list("output_size");
  require(asked.size() == 1 || std::ssize(asked) == count, "`output_size` must have {} values",
          count);
  return asked.size() == 1 ? Dims(count, asked[0]) : asked;
}

bool is_global(const Dims& wanted) {
  return std::ranges::all_of(wanted, [](const Dim& length) { return length.is(1); });
}

Var adaptive_average_pool(Call c, int count) {
  const Dims wanted = pooled_sizes(c, count);
  Var x = c.x();
  if (is_global(wanted)) {
    return reduce("reduce_mean", x, iota(-count, 0));
  }
  std::vector<Sliding> slidings;
  for (int axis = 0; axis < count; ++axis) {
    const Dim length = size(c.x(), axis - count);
    const Dim each = length == wanted[axis] ? 1 : length / wanted[axis];
    const bool is_even =
        length == wanted[axis] || (each.is_known() && each * wanted[axis] == length);
    x = is_even ? x : window_means(x, axis - count, wanted[axis]);
    const int64_t kernel = is_even ? each.known() : 1;
    slidings.push_back({kernel, kernel, 0, 1, false});
  }
  const bool is_done =
      std::ranges::all_of(slidings, [](const Sliding& s) { return s.kernel == 1; });
  return is_done ? x
                 : pooled("avg_pool", x, slidings, Ints(count, 0),
                          {{"exclude_padding_from_average", false}});
}

Vars adaptive_max_pool(Call c, int count) {
  const Dims wanted = pooled_sizes(c, count);
  std::vector<Windows> windows;
  windows.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    windows.push_back(adaptive_windows(c.x(), axis - count, wanted[axis]));
  }
  Vars results = largest_in_windows(c.x(), windows);
  results[0] = is_global(wanted) ? reduce("reduce_max", c.x(), iota(-count, 0)) : results[0];
  return results;
}

Var unpool(Call c, int count) {
  const Dims batch = part(sizes(c.x()), 0, std::max(c.x().rank() - count, 0));
  const Dims image = pooled_sizes(c, count);
  const auto rows = [&](Var x) {
    return reshape(x, {product(batch), product(sizes(x), batch.size())});
  };
  const Var blank = full(c.builder(), {product(batch), product(image)}, c.dtype(), 0);
  return reshape(
      scatter("scatter_along_axis", blank, 1, rows(c.tensor("indices")), rows(c.x()), "update"),
      joined(batch, image));
}

template <typename Pool>
AtenOp over(int count, std::string_view names, std::string_view parameters, Pool pool) {
  return {names, parameters, [=](Call c) { return pool(c, count); }};
}

}  // namespace

Family pooling_ops() {
  constexpr std::string_view kMax = "self kernel_size stride padding dilation ceil_mode";
  constexpr std::string_view kAverage =
      "self kernel_size stride padding ceil_mode count_include_pad divisor_override";
  constexpr std::string_view kAdaptive = "self output_size";
  return {
      over(1, "max_pool1d max_pool1d_with_indices", kMax, max_pool),
      over(2, "max_pool2d max_pool2d_with_indices", kMax, max_pool),
      over(3, "max_pool3d max_pool3d_with_indices", kMax, max_pool),
      over(2, "max_unpool2d", "self indices output_size", unpool),
      over(3, "max_unpool3d", "self indices output_size stride padding", unpool),
      over(1, "avg_pool1d", kAverage, average_pool),
      over(2, "avg_pool2d", kAverage, average_pool),
      over(3, "avg_pool3d", kAverage, average_pool),
      over(1, "adaptive_avg_pool1d", kAdaptive, adaptive_average_pool),
      over(2, "adaptive_avg_pool2d _adaptive_avg_pool2d", kAdaptive, adaptive_average_pool),
      over(3, "adaptive_avg_pool3d _adaptive_avg_pool3d", kAdaptive, adaptive_average_pool),
      over(1, "adaptive_max_pool1d", kAdaptive, adaptive_max_pool),
      over(2, "adaptive_max_pool2d", kAdaptive, adaptive_max_pool),
      over(3, "adaptive_max_pool3d", kAdaptive, adaptive_max_pool),
  };
}

}  // namespace aneroid::lower
