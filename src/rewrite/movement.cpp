#include "rewrite/movement.h"

#include <algorithm>
#include <numeric>

#include "rewrite/arithmetic.h"
#include "support/error.h"

namespace aneroid::expr {
namespace {

Var refined(Var x, const Shape& shape) {
  x.builder().refine(x, shape);
  return x;
}

Shape with_size(Shape shape, int axis, int64_t size) {
  shape.at(axis) = size;
  return shape;
}

/// `x` before any ops that only changed its shape.
Var before_reshapes(Var x) {
  const Op* op = x.builder().producer(x, kReshapes);
  return op != nullptr ? before_reshapes(x.builder()[*op->input("x")]) : x;
}

/// An axis of a tensor that has one.
int real_axis(Var x, int64_t axis) {
  require(x.rank() > 0, "a tensor of rank 0 has no axis {}", axis);
  return axis_in(axis, x.rank());
}

/// Where Python's slices take `index` to be on an axis of `size`.
int64_t slice_position(int64_t index, int64_t size) {
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

/// The parameters that pick `begin:end:step` along one axis, and all of the others.
std::vector<Given> slice_arguments(Var x, int axis, const Dim& begin, const Dim& end,
                                   int64_t step) {
  Dims begins(x.rank(), 0);
  Dims ends = dims(x.shape());
  Ints steps(x.rank(), 1);
  std::vector<bool> to_end(x.rank(), true);
  begins[axis] = begin;
  to_end[axis] = end.is_known() && end.known() >= INT32_MAX;
  ends[axis] = to_end[axis] ? ends[axis] : end;
  steps[axis] = std::min<int64_t>(step, INT32_MAX);
  return {{"x", x},
          {"begin", vector_of(x.builder(), begins)},
          {"end", vector_of(x.builder(), ends)},
          {"stride", steps},
          {"begin_mask", std::vector<bool>(x.rank(), false)},
          {"end_mask", to_end},
          {"squeeze_mask", std::vector<bool>(x.rank(), false)}};
}

Var gathered(std::string_view type, Var x, int64_t axis, Var indices) {
  return x.builder().op(type, {{"x", x}, {"indices", indices}, {"axis", real_axis(x, axis)}});
}

}  // namespace

Ints iota(int64_t begin, int64_t end) {
  require(end - begin <= INT32_MAX / 8, "a range of {} indices is too long", end - begin);
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Var reshape(Var x, const Dims& sizes) {
  Builder& builder = x.builder();
  const int64_t count = element_count(x.shape());
  Shape shape(sizes.size());
  std::ranges::transform(sizes, shape.begin(), &Dim::or_unknown);
  const int64_t open = std::ranges::count(shape, kUnknown);
  if (open == 1 && count != kUnknown) {
    Shape rest = shape;
    std::erase(rest, kUnknown);
    std::ranges::replace(shape, kUnknown, count / std::max<int64_t>(element_count(rest), 1));
  }
  if (count == 0) {
    return builder.constant(Tensor::zeros(x.dtype(), x.shape()).reshaped(shape));
  }
  const Var source = before_reshapes(x);
  for (const Var same : {source, x}) {
    if (open <= 1 && same.shape() == shape) {
      return same;
    }
  }
  if (shape.empty()) {
    // Core ML cannot reshape to rank 0.
    const Var one = source.type().is_static() && element_count(source.shape()) == 1
                        ? source
                        : builder.op("reshape", {{"x", source}, {"shape", Ints{1}}});
    return builder.op("squeeze", {{"x", one}, {"axes", iota(0, one.rank())}});
  }
  if (source.rank() == 0) {
    return refined(builder.op("expand_dims", {{"x", source}, {"axes", iota(0, std::ssize(shape))}}),
                   shape);
  }
  return refined(
      builder.op("reshape",
                 {{"x", source}, {"shape", vector_of(builder, open <= 1 ? dims(shape) : sizes)}}),
      shape);
}

Var flatten(Var x, int64_t first, int64_t last) {
  const Dims all = sizes(x);
  const int begin = axis_in(first, x.rank());
  const int end = axis_in(last, x.rank()) + 1;
  if (end - begin == 1 && x.rank() > 0) {
    return x;
  }
  return reshape(x,
                 joined(joined(part(all, 0, begin), {product(all, begin, end)}), part(all, end)));
}

Var unsqueeze(Var x, int64_t axis) {
  const int at = axis_in(axis, x.rank() + 1);
  if (!x.type().is_static()) {
    return x.builder().op("expand_dims", {{"x", x}, {"axes", Ints{at}}});
  }
  Dims result = sizes(x);
  result.insert(result.begin() + at, 1);
  return reshape(x, result);
}

Var squeeze(Var x, int64_t axis) {
  const int at = real_axis(x, axis);
  if (!x.type().is_static()) {
    return x.builder().op("squeeze", {{"x", x}, {"axes", Ints{at}}});
  }
  Dims result = sizes(x);
  result.erase(result.begin() + at);
  return reshape(x, result);
}

Var with_rank(Var x, int rank) {
  while (x.rank() < rank) {
    x = unsqueeze(x, 0);
  }
  return x;
}

Var along(Var x, int64_t axis, int rank) {
  Dims result(rank - axis_in(axis, rank), 1);
  if (!result.empty()) {
    result[0] = product(sizes(x));
  }
  return reshape(x, result);
}

Var transpose(Var x, const Ints& order) {
  Builder& builder = x.builder();
  Ints perm;
  for (const int64_t axis : order) {
    perm.push_back(axis_in(axis, x.rank()));
  }
  require(std::ranges::is_permutation(perm, iota(0, x.rank())),
          "the axes {} are not an order of {}", to_string(order), x.rank());
  if (const Op* earlier = builder.producer(x, "transpose")) {
    const Ints first = builder.function().constant(*earlier, "perm")->to_ints();
    std::ranges::transform(perm, perm.begin(), [&](int64_t axis) { return first[axis]; });
    return transpose(builder[*earlier->input("x")], perm);
  }
  if (std::ranges::is_sorted(perm)) {
    return x;
  }
  return builder.op("transpose", {{"x", x}, {"perm", perm}});
}

Var swap_axes(Var x, int64_t a, int64_t b) {
  Ints order = iota(0, std::max(x.rank(), 1));
  std::swap(order[axis_in(a, x.rank())], order[axis_in(b, x.rank())]);
  return x.rank() == 0 ? x : transpose(x, order);
}

Var move_axis(Var x, int64_t from, int64_t to) {
  Ints order = iota(0, std::max(x.rank(), 1));
  order.erase(order.begin() + axis_in(from, x.rank()));
  order.insert(order.begin() + axis_in(to, x.rank()), axis_in(from, x.rank()));
  return x.rank() == 0 ? x : transpose(x, order);
}

Var reverse(Var x, const Ints& axes) {
  return axes.empty() || x.rank() == 0 ? x : x.builder().op("reverse", {{"x", x}, {"axes", axes}});
}

Var slice(Var x, int64_t axis, const Dim& begin, const Dim& end, int64_t step) {
  const int at = real_axis(x, axis);
  const int64_t length = x.shape()[at];
  require(step > 0, "the step of a slice is {}", step);
  if (begin.is(0) && step == 1 && end.is_known() &&
      end.known() >= (length == kUnknown ? INT32_MAX : length)) {
    return x;
  }
  if (length == kUnknown || !begin.is_known() || !end.is_known()) {
    return refined(x.builder().op("slice_by_index", slice_arguments(x, at, begin, end, step)),
                   with_size(x.shape(), at, kUnknown));
  }
  const int64_t first = slice_position(begin.known(), length);
  const int64_t last = std::max(first, slice_position(end.known(), length));
  if (const std::optional<Tensor> weight = x.constant(); weight && at == 0 && step == 1) {
    return x.builder().constant(weight->rows(first, last));
  }
  return x.builder().op("slice_by_index", slice_arguments(x, at, first, last, step));
}

Var narrow(Var x, int64_t axis, const Dim& begin, const Dim& length) {
  const int at = real_axis(x, axis);
  if (begin.is_known()) {
    const Dim first = begin.known() < 0 ? begin + size(x, at) : begin;
    return refined(slice(x, at, first, first + length),
                   with_size(x.shape(), at, length.or_unknown()));
  }
  Dims begins(x.rank(), 0);
  Dims lengths = dims(x.shape());
  begins[at] = begin;
  lengths[at] = length;
  const Var piece = x.builder().op("slice_by_size", {{"x", x},
                                                     {"begin", vector_of(x.builder(), begins)},
                                                     {"size", vector_of(x.builder(), lengths)}});
  return refined(piece, with_size(x.shape(), at, length.or_unknown()));
}

Var select(Var x, int64_t axis, const Dim& index) {
  return squeeze(narrow(x, axis, index, 1), axis);
}

Var replace_slice(Var x, int64_t axis, const Dim& begin, const Dim& end, int64_t step, Var update) {
  const int at = real_axis(x, axis);
  const int64_t length = x.shape()[at];
  if (std::ranges::count(update.shape(), 0) > 0) {
    return x;
  }
  if (step == 1 && begin.is_known() && end.is_known() && length != kUnknown) {
    return concat({slice(x, at, 0, begin), update, slice(x, at, end, length)}, at);
  }
  if (x.builder().function().opset() < Opset::Ios18) {
    const Var places = slice(arange(x.builder(), size(x, at)), 0, begin, end, step);
    return scatter("scatter", x, at, places, update, "update");
  }
  std::vector<Given> arguments = slice_arguments(x, at, begin, end, step);
  arguments.emplace_back("update", update);
  return x.builder().op("slice_update", arguments);
}

Var concat(const Vars& pieces, int64_t axis) {
  require(!pieces.empty(), "there is nothing to join");
  const int at = real_axis(pieces[0], axis);
  Vars filled;
  std::ranges::copy_if(pieces, std::back_inserter(filled),
                       [&](Var piece) { return piece.rank() <= at || piece.shape()[at] != 0; });
  if (filled.size() <= 1) {
    return filled.empty() ? pieces[0] : filled[0];
  }
  return pieces[0].builder().op("concat",
                                {{"values", filled}, {"axis", at}, {"interleave", false}});
}

Var stack(const Vars& pieces, int64_t axis) {
  Vars raised;
  for (const Var piece : pieces) {
    raised.push_back(unsqueeze(piece, axis));
  }
  return concat(raised, axis);
}

Var tile(Var x, const Dims& repeats) {
  x = with_rank(x, static_cast<int>(repeats.size()));
  const Dims all = joined(Dims(x.rank() - repeats.size(), 1), repeats);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] == kUnknown || !all[axis].is_known()
                      ? kUnknown
                      : shape_of({all[axis] * shape[axis]})[0];
  }
  if (element_count(shape) == 0) {
    return x.builder().constant(Tensor::zeros(x.dtype(), shape));
  }
  if (std::ranges::all_of(all, [](const Dim& count) { return count.is(1); })) {
    return x;
  }
  return refined(x.builder().op("tile", {{"x", x}, {"reps", vector_of(x.builder(), all)}}), shape);
}

Var expand(Var x, const Dims& sizes) {
  require(x.rank() <= std::ssize(sizes), "cannot broadcast {} to rank {}", to_string(x.shape()),
          sizes.size());
  x = with_rank(x, static_cast<int>(sizes.size()));
  const Shape shape = x.shape();
  Dims repeats;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    repeats.push_back(shape[axis] == 1 ? sizes[axis] : 1);
  }
  return refined(tile(x, repeats), shape_of(sizes));
}

Var pad(Var x, int64_t axis, int64_t before, int64_t after, double value) {
  const int at = real_axis(x, axis);
  require(std::max(before, after) <= INT32_MAX && std::min(before, after) >= -INT32_MAX,
          "a padding is too large");
  const auto border = [&](int64_t amount) {
    Dims border_sizes = sizes(x);
    border_sizes[at] = std::max<int64_t>(amount, 0);
    return full(x.builder(), border_sizes, x.dtype(), value);
  };
  if (is_float(x.dtype()) && element_count(x.shape()) != 0 && (before > 0 || after > 0)) {
    Ints amounts(2 * static_cast<size_t>(x.rank() - at), 0);
    amounts[0] = std::max<int64_t>(before, 0);
    amounts[1] = std::max<int64_t>(after, 0);
    x = x.builder().op(
        "pad",
        {{"x", x}, {"pad", amounts}, {"mode", "constant"}, {"constant_val", like(x, value)}});
  } else if (before > 0 || after > 0) {
    x = concat({border(before), x, border(after)}, at);
  }
  return slice(x, at, std::max<int64_t>(-before, 0), after < 0 ? after : INT64_MAX);
}

Var pad_with_copies(Var x, int axis, int64_t before, int64_t after, std::string_view mode) {
  if (mode == "circular" && std::min(before, after) < 0) {
    // This mode alone cuts first, and then wraps what is left.
    const Var cut = pad(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    return pad_with_copies(cut, axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0),
                           mode);
  }
  const int64_t left = std::max<int64_t>(before, 0);
  const int64_t right = std::max<int64_t>(after, 0);
  const auto border = [&](int64_t amount, bool is_left) {
    if (mode == "circular") {
      return is_left ? narrow(x, axis, -amount, amount) : narrow(x, axis, 0, amount);
    }
    if (mode == "reflect") {
      return reverse(narrow(x, axis, is_left ? 1 : -amount - 1, amount), {axis});
    }
    Dims repeats(x.rank(), 1);
    repeats[axis] = amount;
    return tile(narrow(x, axis, is_left ? 0 : -1, 1), repeats);
  };
  // Core ML is reported to refuse these modes beyond the last two axes (rule pad-mode).
  if (mode != "circular" && axis >= x.rank() - 2 && is_float(x.dtype()) && left + right > 0) {
    Ints amounts(2 * static_cast<size_t>(x.rank() - axis), 0);
    amounts[0] = left;
    amounts[1] = right;
    x = x.builder().op("pad",
                       {{"x", x}, {"pad", amounts}, {"mode", mode}, {"constant_val", like(x, 0)}});
  } else {
    Vars pieces = {x};
    if (left > 0) {
      pieces.insert(pieces.begin(), border(left, true));
    }
    if (right > 0) {
      pieces.push_back(border(right, false));
    }
    x = concat(pieces, axis);
  }
  return pad(x, axis, before - left, after - right);
}

Var gather(Var x, int64_t axis, Var indices) {
  if (indices.rank() == 0) {
    return squeeze(gather(x, axis, unsqueeze(indices, 0)), axis);
  }
  return gathered("gather", x, axis, indices);
}

Var gather(Var x, int64_t axis, const Ints& indices) {
  const auto differs_by_other_than_one = [](int64_t a, int64_t b) { return b != a + 1; };
  if (!indices.empty() &&
      std::ranges::adjacent_find(indices, differs_by_other_than_one) == indices.end()) {
    return narrow(x, axis, indices[0], std::ssize(indices));
  }
  return gather(x, axis, x.builder().constant(int_vector(indices)));
}

Var gather_along(Var x, int64_t axis, Var indices) {
  return gathered("gather_along_axis", x, axis, indices);
}

Var scatter(std::string_view type, Var x, int axis, Var indices, Var updates,
            std::string_view mode) {
  if (std::ranges::count(updates.shape(), 0) > 0) {
    return x;
  }
  if (x.dtype() == DType::Bool) {
    return cast(scatter(type, cast(x, DType::I64), axis, indices, cast(updates, DType::I64), mode),
                DType::Bool);
  }
  return x.builder().op(
      type,
      {{"data", x}, {"indices", indices}, {"updates", updates}, {"axis", axis}, {"mode", mode}});
}

Var full(Builder& builder, const Dims& sizes, DType dtype, double value) {
  return expand(builder.number(dtype, value), sizes);
}

Var arange(Builder& builder, const Dim& count) {
  if (count.is_known()) {
    const Ints values = iota(0, count.known());
    return builder.constant(Tensor::from_ints(DType::I64, {std::ssize(values)}, values));
  }
  return cast(
      builder.op("range_1d",
                 {{"start", 0}, {"end", cast(count.var(builder), DType::I32)}, {"step", 1}}),
      DType::I64);
}

}  // namespace aneroid::expr
