// Ops whose results share memory with their argument, each with its way back for a write.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Views keep a weight in its stored dtype, so that they need not read it.
Var base(Call c) {
  return c.stored(c.first());
}

Var reshaped_back(Call c, size_t /*index*/, Var updated) {
  return reshape(updated, sizes(base(c)));
}

AtenOp reshaping(std::string_view names, std::string_view parameters, Var (*lower)(Call),
                 Aliasing aliasing = Aliasing::Views) {
  return {names, parameters, lower, aliasing, reshaped_back};
}

Var view(Call c) {
  require(c.arg(c.first()).dtype == c.results.at(0).dtype,
          "viewing bits as another dtype is not supported");
  if (c.has("dtype")) {
    return base(c);
  }
  return reshape(base(c), c.has("other") ? sizes(c.stored("other"))
                                         : c.dim_list(c.has("size") ? "size" : "shape"));
}

Var squeezed(Call c) {
  Var x = base(c);
  const Ints axes = c.has("dim") && c.integers("dim").empty() ? Ints() : c.axes("dim");
  for (auto& axis : std::views::reverse(axes)) {
    x = x.shape()[axis] == 1 ? squeeze(x, axis) : x;
  }
  return x;
}

Var unflatten(Call c) {
  const Dims all = sizes(base(c));
  const int axis = c.axis("dim");
  return reshape(base(c),
                 joined(joined(part(all, 0, axis), c.dim_list("sizes")), part(all, axis + 1)));
}

/// `x` with the 8 significant bits of a bfloat16, which Core ML lacks.
Var rounded_to_bfloat16(Var x) {
  // Below this, the step is too small for fp16; so such values keep their extra bits.
  constexpr double kLeast = 0x1p-14;
  const Var magnitude = abs(x);
  const Var exponent = floor(log(maximum(magnitude, kLeast)) * std::numbers::log2e);
  const Var step = unary("exp2", exponent - 7);
  return where(at_least(magnitude, kLeast) & less(magnitude, INFINITY),
               unary("round", x / step) * step, x);
}

Var converted(Call c) {
  const DType from = c.arg(c.first()).dtype;
  const DType to = c.results.at(0).dtype;
  const Var x = base(c);
  if (from == to) {
    return x;
  }
  if (is_integer(to) && bits_of(to) < 32 && !x.constant()) {
    return wrapped(cast(x, DType::I64), to);
  }
  if (to == DType::BF16 && c.rounds_to_bfloat16 && from != DType::Bool && !x.constant()) {
    return rounded_to_bfloat16(cast(x, DType::F32));
  }
  // The rounding that an explicit conversion to fp16 asks for is kept.
  return cast(x, to == DType::F16 || x.constant() ? to : computing_dtype(to));
}

/// The order of axes that a transposing op gives.
using Order = Ints (*)(Call);

template <Order kOrder>
AtenOp transposing(std::string_view names, std::string_view parameters) {
  const auto back = [](Call c, size_t /*index*/, Var updated) {
    const Ints order = kOrder(c);
    Ints inverse(order.size());
    for (size_t i = 0; i < order.size(); ++i) {
      inverse[axis_in(order[i], updated.rank())] = static_cast<int64_t>(i);
    }
    return transpose(updated, inverse);
  };
  return {names, parameters, [](Call c) { return transpose(base(c), kOrder(c)); }, Aliasing::Views,
          back};
}

Ints swapped(Call c, int64_t a, int64_t b) {
  const int rank = base(c).rank();
  Ints order = iota(0, rank);
  if (rank > 1) {
    std::swap(order[axis_in(a, rank)], order[axis_in(b, rank)]);
  }
  return order;
}

Ints listed_order(Call c) {
  return c.integers("dims");
}
Ints two_dims_order(Call c) {
  return swapped(c, c.integer("dim0"), c.integer("dim1"));
}
Ints two_axes_order(Call c) {
  return swapped(c, c.integer("axis0"), c.integer("axis1"));
}
Ints matrix_order(Call c) {
  return swapped(c, -2, -1);
}

Ints reversed_order(Call c) {
  Ints order = iota(0, base(c).rank());
  std::ranges::reverse(order);
  return order;
}

Ints moved_order(Call c) {
  const int rank = base(c).rank();
  const Ints from = c.integers("source");
  const Ints to = c.integers("destination");
  require(from.size() == to.size(), "`source` and `destination` differ in length");
  Ints order(rank, -1);
  for (size_t i = 0; i < from.size() && rank > 0; ++i) {
    order[axis_in(to[i], rank)] = axis_in(from[i], rank);
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto vacancy = std::ranges::find(order, -1);
    if (std::ranges::count(order, axis) == 0 && vacancy != order.end()) {
      *vacancy = axis;
    }
  }
  return order;
}

Var expanded(Call c) {
  Dims wanted = c.has("other") ? sizes(c.stored("other")) : c.dim_list("size");
  const Var x = with_rank(base(c), static_cast<int>(wanted.size()));
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    wanted[axis] = wanted[axis].is(-1) ? size(x, static_cast<int64_t>(axis)) : wanted[axis];
  }
  return expand(x, wanted);
}

Var slice_back(Call c, size_t /*index*/, Var updated) {
  return replace_slice(c.operand("self", updated.dtype()), c.axis("dim", 0), c.dim("start", 0),
                       c.dim("end", INT64_MAX), c.integer("step", 1), updated);
}

/// The first argument with `updated` in it, from `start` on.
Var placed(Call c, const Dim& start, Var updated) {
  const int axis = c.axis("dim");
  const Var x = c.operand("self", updated.dtype());
  const Dim begin = start.is_known() && start.known() < 0 ? start + size(x, axis) : start;
  return replace_slice(x, axis, begin, begin + size(updated, axis), 1, updated);
}

Var narrow_back(Call c, size_t /*index*/, Var updated) {
  return placed(c, c.arg("start").dim(), updated);
}

Var select_back(Call c, size_t /*index*/, Var updated) {
  return placed(c, c.arg("index").dim(), unsqueeze(updated, c.axis("dim")));
}

Var diagonal_of(Call c, Var x) {
  return diagonal(x, c.integer("offset", 0), c.integer("dim1", 0), c.integer("dim2", 1));
}

Var unfold(Call c) {
  const Var x = with_rank(base(c), 1);
  const int axis = c.axis("dimension");
  const Dim length = c.arg("size").dim();
  const int64_t step = c.per_axis("step", 1, 1, {})[0];
  const Var starts =
      arange(c.builder(), (size(x, axis) - length) / step + 1) * static_cast<double>(step);
  const Var windows =
      move_axis(gather(x, axis, unsqueeze(starts, 1) + arange(c.builder(), length)), axis + 1, -1);
  return base(c).rank() == 0 ? squeeze(windows, 0) : windows;
}

/// The caller has made sure that the argument is laid out in row-major order.
Var strided_positions(Call c) {
  const Dims shape = c.dim_list("size");
  const Dims strides = c.dim_list("stride");
  require(shape.size() == strides.size(), "`size` and `stride` differ in length");
  Var positions = c.dim("storage_offset", 0).var(c.builder());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    positions = unsqueeze(positions, -1) +
                arange(c.builder(), shape[axis]) * strides[axis].var(c.builder());
  }
  return positions;
}

}  // namespace

Var diagonal(Var x, int64_t offset, int64_t first, int64_t second) {
  const int rows = axis_in(first, x.rank());
  const int columns = axis_in(second, x.rank());
  require(rows != columns && std::abs(offset / 2) < INT32_MAX, "there is no such diagonal");
  Ints order = iota(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return axis == rows || axis == columns; });
  order.insert(order.end(), {rows, columns});
  const Var matrix = slice(transpose(x, order), offset < 0 ? -2 : -1, std::abs(offset), INT64_MAX);
  const Dim width = size(matrix, -1);
  const Dim length = least_of(size(matrix, -2), width);
  const Var flat = flatten(matrix, -2, -1);
  return width.is_known() ? slice(flat, -1, 0, length * width, width.known() + 1)
                          : gather(flat, -1, arange(x.builder(), length) * whole(x, width + 1));
}

Family view_ops() {
  return {
      reshaping("alias detach lift_fresh positive resolve_conj resolve_neg conj conj_physical real",
                "self", base),
      reshaping("view _unsafe_view view_as executorch_prim::et_view", "self size | other", view),
      reshaping("reshape reshape_as", "self shape | other", view, Aliasing::ViewsIfAble),
      reshaping(
          "flatten ravel", "self start_dim end_dim",
          [](Call c) {
            return flatten(base(c), c.integer("start_dim", 0), c.integer("end_dim", -1));
          },
          Aliasing::ViewsIfAble),
      reshaping("unflatten", "self dim sizes", unflatten),
      reshaping("squeeze", "self | self dim", squeezed),
      reshaping("unsqueeze", "self dim",
                [](Call c) { return unsqueeze(base(c), c.integer("dim")); }),
      reshaping("contiguous", "self memory_format", base, Aliasing::ViewsIfSame),
      reshaping("to type_as", "self other copy", converted, Aliasing::ViewsIfSame),
      {"clone dim_order_ops::_clone_dim_order", "self memory_format | self non_blocking dim_order",
       base, Aliasing::Moves},
      {"_to_copy dim_order_ops::_to_dim_order_copy", "self non_blocking memory_format", converted,
       Aliasing::Moves},
      transposing<listed_order>("permute", "self dims"),
      transposing<two_dims_order>("transpose swapdims", "self dim0 dim1"),
      transposing<two_axes_order>("swapaxes", "self axis0 axis1"),
      transposing<matrix_order>("t mT mH adjoint matrix_H", "self"),
      transposing<reversed_order>("numpy_T", "self"),
      transposing<moved_order>("movedim moveaxis", "self source destination"),
      {"expand expand_as broadcast_to", "self size implicit | other", expanded, Aliasing::Views},
      {"slice", "self dim start end step",
       [](Call c) {
         return slice(base(c), c.axis("dim", 0), c.dim("start", 0), c.dim("end", INT64_MAX),
                      c.integer("step", 1));
       },
       Aliasing::Views, slice_back},
      {"narrow", "self dim start length",
       [](Call c) {
         return narrow(base(c), c.axis("dim"), c.arg("start").dim(), c.arg("length").dim());
       },
       Aliasing::Views, narrow_back},
      {"select", "self dim index",
       [](Call c) { return select(base(c), c.axis("dim"), c.arg("index").dim()); }, Aliasing::Views,
       select_back},
      {"linalg_diagonal", "A offset dim1 dim2",
       [](Call c) {
         return diagonal(base(c), c.integer("offset", 0), c.integer("dim1", -2),
                         c.integer("dim2", -1));
       },
       Aliasing::Views},
      {"diagonal", "self offset dim1 dim2", [](Call c) { return diagonal_of(c, base(c)); },
       Aliasing::Views},
      {"unfold", "self dimension size step", unfold, Aliasing::Views},
      {"as_strided", "self size stride storage_offset",
       [](Call c) { return gather(flatten(base(c)), 0, strided_positions(c)); }, Aliasing::Views},
      {"as_strided_scatter", "self src size stride storage_offset",
       [](Call c) { return scatter_flat(c.x(), strided_positions(c), c.value("src")); },
       Aliasing::Moves},
      {"slice_scatter", "self src dim start end step",
       [](Call c) { return slice_back(c, 0, c.value("src")); }, Aliasing::Moves},
      {"select_scatter", "self src dim index",
       [](Call c) { return select_back(c, 0, c.value("src")); }, Aliasing::Moves},
      {"diagonal_scatter", "self src offset dim1 dim2",
       [](Call c) {
         return scatter_flat(c.x(), diagonal_of(c, positions_of(c.x())), c.value("src"));
       },
       Aliasing::Moves},
  };
}

}  // namespace aneroid::lower
