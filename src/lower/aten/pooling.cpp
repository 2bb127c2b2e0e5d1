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

  int64_t windows(int64_t length) const {
    const int64_t count =
        (length + 2 * padding - span() + (rounds_up ? stride - 1 : 0)) / stride + 1;
    // The last window must start before the padding at the end.
    return rounds_up && (count - 1) * stride >= length + padding ? count - 1 : count;
  }

  /// How far the last window reaches past the padding.
  int64_t overhang(const Dim& length) const {
    return rounds_up ? std::max<int64_t>((windows(length.known()) - 1) * stride + span() -
                                             length.known() - 2 * padding,
                                         0)
                     : 0;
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

/// The positions that each window covers along one axis. None is empty.
using Windows = std::vector<Ints>;

Windows sliding_windows(const Sliding& sliding, int64_t length) {
  require(sliding.windows(length) > 0 && sliding.windows(length) <= kMaxTable / sliding.kernel,
          "the kernel does not suit the input");
  Windows windows(sliding.windows(length));
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    for (int64_t k = 0; k < sliding.kernel; ++k) {
      const int64_t position = i * sliding.stride - sliding.padding + k * sliding.dilation;
      if (position >= 0 && position < length) {
        windows[i].push_back(position);
      }
    }
    require(!windows[i].empty(), "a window holds only padding");
  }
  return windows;
}

Windows adaptive_windows(int64_t length, int64_t count) {
  require(length > 0 && count > 0 && count <= kMaxTable / length, "cannot pool {} into {}", length,
          count);
  Windows windows;
  for (int64_t i = 0; i < count; ++i) {
    windows.push_back(iota(i * length / count, ((i + 1) * length + count - 1) / count));
  }
  return windows;
}

/// [windows, longest]. A short window repeats its last position, which changes no maximum.
Var window_table(Builder& builder, const Windows& windows) {
  const size_t longest = std::ranges::max(windows, {}, &Ints::size).size();
  Ints table;
  for (Ints window : windows) {
    window.resize(longest, window.back());
    table.insert(table.end(), window.begin(), window.end());
  }
  return builder.constant(
      Tensor::from_ints(DType::I64, {std::ssize(windows), static_cast<int64_t>(longest)}, table));
}

/// The largest element of each window over the last axes, and its flat position among them.
Vars largest_in_windows(Var x, const std::vector<Windows>& by_axis) {
  Builder& builder = x.builder();
  const int first = x.rank() - static_cast<int>(by_axis.size());
  require(first >= 0, "the input has too few axes");
  Var positions = full(builder, {1, 1}, DType::I64, 0);
  Dims result = part(sizes(x), 0, first);
  for (int axis = first; axis < x.rank(); ++axis) {
    const Var table = window_table(builder, by_axis[axis - first]);
    const Var merged =
        unsqueeze(unsqueeze(positions, 1), 3) * size(x, axis).var(builder) + unsqueeze(table, 1);
    positions = reshape(merged, {size(positions, 0) * size(table, 0), -1});
    result.push_back(size(table, 0));
  }
  const Var members = gather(flatten(x, first), -1, positions);
  const Var chosen =
      cast(builder.op("reduce_argmax", {{"x", members}, {"axis", -1}, {"keep_dims", false}}),
           DType::I64);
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
  for (int axis = 0;
       axis < count && (!is_plain || (c.results.size() > 1 && size(x, axis - count).is_known()));
       ++axis) {
    windows.push_back(sliding_windows(slidings[axis], size(x, axis - count).known()));
  }
  Vars results = std::ssize(windows) == count ? largest_in_windows(x, windows) : Vars{x};
  results[0] = is_plain ? pooled("max_pool", x, slidings, overhangs_of(x, slidings)) : results[0];
  return results;
}

/// The kernel's length over the number of elements that PyTorch counts, for each window.
Var count_correction(Call c, const Sliding& sliding, int64_t length) {
  const int64_t margin = c.flag("count_include_pad", true) ? sliding.padding : 0;
  const Var starts = cast(arange(c.builder(), sliding.windows(length)), DType::F32) *
                         static_cast<double>(sliding.stride) -
                     static_cast<double>(sliding.padding);
  const auto kernel = static_cast<double>(sliding.kernel);
  return kernel / (minimum(starts + kernel, static_cast<double>(length + margin)) -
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
    correction = c.has("divisor_override")
                     ? correction * static_cast<double>(slidings[axis].kernel)
                     : correction * along(count_correction(c, slidings[axis],
                                                           size(c.x(), axis - count).known()),
                                          axis, count);
  }
  return y * correction;
}

Var window_means(Var x, int axis, const Windows& windows) {
  const int64_t length = size(x, axis).known();
  std::vector<double> weights(windows.size() * length);
  for (size_t i = 0; i < windows.size(); ++i) {
    for (const int64_t position : windows[i]) {
      weights[i * length + position] = 1 / static_cast<double>(windows[i].size());
    }
  }
  const Var matrix =
      x.builder().constant(Tensor::from_reals(x.dtype(), {std::ssize(windows), length}, weights));
  return swap_axes(linear(swap_axes(x, axis, -1), matrix, std::nullopt), axis, -1);
}

Var adaptive_average_pool(Call c, int count) {
  const Ints wanted = c.per_axis("output_size", count, 1, {});
  Var x = c.x();
  if (std::ranges::count(wanted, 1) == count) {
    return reduce("reduce_mean", x, iota(-count, 0));
  }
  std::vector<Sliding> slidings;
  for (int axis = 0; axis < count; ++axis) {
    const int64_t length = size(x, axis - count).known();
    x = length % wanted[axis] == 0
            ? x
            : window_means(x, axis - count, adaptive_windows(length, wanted[axis]));
    const int64_t kernel = size(x, axis - count).known() / wanted[axis];
    slidings.push_back({kernel, kernel, 0, 1, false});
  }
  const bool is_done =
      std::ranges::all_of(slidings, [](const Sliding& s) { return s.kernel == 1; });
  return is_done ? x
                 : pooled("avg_pool", x, slidings, Ints(count, 0),
                          {{"exclude_padding_from_average", false}});
}

Vars adaptive_max_pool(Call c, int count) {
  const Ints wanted = c.per_axis("output_size", count, 1, {});
  std::vector<Windows> windows;
  windows.reserve(count);
  for (int axis = 0; axis < count; ++axis) {
    windows.push_back(adaptive_windows(size(c.x(), axis - count).known(), wanted[axis]));
  }
  Vars results = largest_in_windows(c.x(), windows);
  results[0] = std::ranges::count(wanted, 1) == count ? reduce("reduce_max", c.x(), iota(-count, 0))
                                                      : results[0];
  return results;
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
