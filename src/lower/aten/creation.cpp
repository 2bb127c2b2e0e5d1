#include <cmath>

#include <array>
#include <numbers>
#include "lower/aten/advanced_index.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Dims wanted_sizes(Call c) {
  return c.has("size") ? c.dim_list("size") : sizes(c.stored("self"));
}

/// An op that PyTorch leaves uninitialised gives zeros.
AtenOp filled(std::string_view names, std::string_view parameters, double value) {
  return {names, parameters,
          [value](Call c) { return full(c.builder(), wanted_sizes(c), c.dtype(), value); },
          Aliasing::Moves};
}

Lowered range(Call c) {
  Builder& builder = c.builder();
  const auto is_known = [&](std::string_view name) { return !c.has(name) || !c.arg(name).value; };
  if (is_known("start") && is_known("end") && is_known("step")) {
    // As PyTorch counts: in double precision, but from whole numbers for int64.
    const auto given = [&](std::string_view name, double fallback) {
      return c.results[0].dtype == DType::I64 ? std::trunc(c.real(name, fallback))
                                              : c.real(name, fallback);
    };
    const double count = std::ceil((given("end", 0) - given("start", 0)) / given("step", 1));
    require(count >= 0 && count <= INT32_MAX, "the range has {} values", count);
    const DType exact = is_float(c.dtype()) ? DType::F64 : DType::I64;
    const Var steps = cast(arange(builder, static_cast<int64_t>(count)), exact);
    return (c.has("step") ? steps * c.operand("step", exact) : steps) +
           (c.has("start") ? c.operand("start", exact) : like(steps, 0));
  }
  const Var start = c.value("start", 0);
  const Var step = c.value("step", 1);
  const Dim count(-floor_div(start - c.value("end"), step));
  Var steps = arange(builder, count);
  // Where only the start moves, as with positions in a cache, the count is fixed.
  if (c.results[0].is_static() && c.results[0].rank() == 1) {
    steps = arange(builder, c.results[0].shape[0]);
  }
  return cast(steps, c.dtype()) * step + start;
}

Var linspace(Call c) {
  const Dim count = c.arg("steps").dim();
  const Var start = c.operand("start", DType::F64);
  const Var step = (c.operand("end", DType::F64) - start) /
                   cast(whole(start, most_of(count - 1, 1)), DType::F64);
  const Var values = cast(arange(c.builder(), count), DType::F64) * step + start;
  return !count.is_known() || count.known() < 2
             ? values
             : concat({slice(values, 0, 0, -1), unsqueeze(c.operand("end", DType::F64), 0)}, 0);
}

/// The sum of `weights` times the cosines of 0, 1 and 2 turns over the window's length.
Var cosine_window(Call c, const std::array<double, 3>& weights) {
  const int64_t length = c.integer("window_length");
  const auto period = static_cast<double>(length - (c.flag("periodic", true) ? 0 : 1));
  if (length <= 1) {
    return full(c.builder(), {length}, DType::F32, 1);
  }
  const Var angle = cast(arange(c.builder(), length), DType::F64) * (2 * std::numbers::pi / period);
  return unary("cos", angle) * weights[1] + unary("cos", angle * 2) * weights[2] + weights[0];
}

Lowered triangular_window(Call c) {
  const int64_t length = c.integer("window_length");
  const auto period = static_cast<double>(length - (c.flag("periodic", true) ? 0 : 1));
  return length <= 1 ? full(c.builder(), {length}, DType::F32, 1)
                     : 1 - abs(ramp(c.builder(), length) * (2 / period) - 1);
}

Var frequencies(Call c, bool is_one_sided) {
  const Dim count = c.arg("n").dim();
  const Var bins = ramp(c.builder(), is_one_sided ? count / 2 + 1 : count);
  const Var signed_bins =
      is_one_sided ? bins
                   : where(less(bins, real(bins, (count + 1) / 2)), bins, bins - real(bins, count));
  return signed_bins / (real(bins, count) * c.real("d", 1));
}

AtenOp triangle_places(std::string_view name, std::string_view keeps) {
  return {name, "row col offset", [keeps](Call c) {
            const Var offset = offsets(c.builder(), c.integer("row"), c.integer("col"));
            return swap_axes(nonzero(binary(keeps, offset, c.real("offset", 0))), 0, 1);
          }};
}

Lowered eye(Call c) {
  const Dim rows = c.arg("n").dim();
  return equal(offsets(c.builder(), rows, c.has("m") ? c.arg("m").dim() : rows), 0);
}

AtenOp triangle(std::string_view name, std::string_view keeps) {
  return {name, "self diagonal",
          [keeps](Call c) {
            const Var offset = offsets(c.builder(), size(c.x(), -2), size(c.x(), -1));
            return where(binary(keeps, offset, c.dim("diagonal", 0).var(c.builder())), c.x(), 0.0);
          },
          Aliasing::Moves};
}

Lowered diag(Call c) {
  const int64_t offset = c.integer("diagonal", 0);
  return c.x().rank() == 1 ? on_diagonal(c.x(), offset, 0, 1) : diagonal(c.x(), offset, 0, 1);
}

Lowered one_hot(Call c) {
  const int64_t classes = c.integer("num_classes", -1);
  require(classes >= 0, "give `num_classes`, so that the shape is known");
  return equal(unsqueeze(c.self(), -1), arange(c.builder(), classes));
}

}  // namespace

Var offsets(Builder& builder, const Dim& rows, const Dim& columns) {
  return arange(builder, columns) - unsqueeze(arange(builder, rows), 1);
}

Var on_diagonal(Var x, int64_t offset, int64_t first, int64_t second) {
  const Var columns = pad(x, -1, std::max<int64_t>(offset, 0), std::max<int64_t>(-offset, 0));
  const Var is_on = equal(offsets(x.builder(), size(columns, -1), size(columns, -1)),
                          static_cast<double>(offset));
  const Var matrix = where(is_on, unsqueeze(columns, -2), 0.0);
  const int row_axis = axis_in(first, matrix.rank());
  const int column_axis = axis_in(second, matrix.rank());
  require(row_axis != column_axis, "the two axes are the same");
  Ints order;
  for (int64_t axis = 0, next = 0; axis < matrix.rank(); ++axis) {
    order.push_back(axis == row_axis || axis == column_axis
                        ? matrix.rank() - (axis == row_axis ? 2 : 1)
                        : next++);
  }
  return transpose(matrix, order);
}

Family creation_ops() {
  constexpr std::string_view kLike = "self memory_format | size stride";
  return {
      filled("zeros empty empty_strided dim_order_ops::_empty_dim_order",
             "size | size dim_order | stride", 0),
      filled("zeros_like empty_like new_zeros new_empty new_empty_strided zero", kLike, 0),
      filled("ones", "size", 1),
      filled("ones_like new_ones", kLike, 1),
      {"full", "size fill_value",
       [](Call c) { return expand(c.value("fill_value"), wanted_sizes(c)); }, Aliasing::Moves},
      {"full_like new_full", "self fill_value memory_format | size",
       [](Call c) { return expand(c.value("fill_value"), wanted_sizes(c)); }, Aliasing::Moves},
      {"fill", "self value", [](Call c) { return expand(c.value("value"), wanted_sizes(c)); },
       Aliasing::Moves},
      {"copy", "self src non_blocking",
       [](Call c) { return expand(c.value("src"), wanted_sizes(c)); }, Aliasing::Moves},
      {"scalar_tensor", "s", [](Call c) { return c.x(); }},
      {"arange", "end | start end step", range},
      {"linspace", "start end steps", linspace},
      {"logspace", "start end steps base",
       [](Call c) {
         return binary("pow", c.builder().number(DType::F64, c.real("base", 10)), linspace(c));
       }},
      {"bartlett_window", "window_length periodic", triangular_window},
      {"blackman_window", "window_length periodic",
       [](Call c) { return cosine_window(c, {0.42, -0.5, 0.08}); }},
      {"hamming_window", "window_length periodic alpha beta",
       [](Call c) { return cosine_window(c, {c.real("alpha", 0.54), -c.real("beta", 0.46), 0}); }},
      {"hann_window", "window_length periodic",
       [](Call c) { return cosine_window(c, {0.5, -0.5, 0}); }},
      {"fft_fftfreq", "n d", [](Call c) { return frequencies(c, false); }},
      {"fft_rfftfreq", "n d", [](Call c) { return frequencies(c, true); }},
      triangle_places("tril_indices", "less_equal"),
      triangle_places("triu_indices", "greater_equal"),
      {"diagflat", "self offset",
       [](Call c) { return on_diagonal(flatten(c.x()), c.integer("offset", 0), 0, 1); },
       Aliasing::Moves},
      {"eye", "n | n m", eye},
      {"diag", "self diagonal", diag, Aliasing::Moves},
      {"diag_embed", "self offset dim1 dim2",
       [](Call c) {
         return on_diagonal(c.x(), c.integer("offset", 0), c.integer("dim1", -2),
                            c.integer("dim2", -1));
       },
       Aliasing::Moves},
      {"one_hot", "self num_classes", one_hot},
      triangle("tril", "less_equal"),
      triangle("triu", "greater_equal"),
  };
}

}  // namespace aneroid::lower
