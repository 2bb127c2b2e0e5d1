// Ops that join, split, repeat or rearrange whole tensors.
#include <algorithm>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Bounds the ops that one split or repeat can ask for.
constexpr int64_t kMaxPieces = 1 << 16;

Var concatenated(Vars pieces, int64_t axis) {
  // For old code's sake, PyTorch skips an empty vector whatever the others' rank.
  const Var first = pieces[0];
  std::erase_if(pieces, [](Var piece) { return piece.shape() == Shape{0}; });
  return pieces.empty() ? first : concat(pieces, axis);
}

AtenOp stacking(std::string_view name, int least_rank, int axis) {
  return {name, "tensors",
          [=](Call c) {
            Vars pieces = c.values("tensors");
            std::ranges::transform(pieces, pieces.begin(),
                                   [&](Var piece) { return with_rank(piece, least_rank); });
            return concatenated(pieces, std::min(axis, pieces[0].rank() - 1));
          },
          Aliasing::Moves};
}

Vars pieces_of(Call c, const Dims& lengths) {
  Vars pieces;
  Dim begin = 0;
  for (const Dim& length : lengths) {
    pieces.push_back(narrow(c.stored("self"), c.axis("dim", 0), begin, length));
    begin = begin + length;
  }
  return pieces;
}

Dim extent(Call c) {
  return size(c.stored("self"), c.axis("dim", 0));
}

/// As many pieces as the call declares, all but the last of `length`.
Vars equal_pieces(Call c, const Dim& length) {
  require(!c.results.empty(), "it has no result");
  Dims lengths(c.results.size() - 1, length);
  lengths.push_back(extent(c) - length * std::ssize(lengths));
  return pieces_of(c, lengths);
}

Vars split_by_sizes(Call c) {
  const std::string_view name = c.has("split_size") ? "split_size" : "split_sizes";
  return c.arg(name).kind == Arg::Kind::List ? pieces_of(c, c.dim_list(name))
                                             : equal_pieces(c, c.arg(name).dim());
}

Vars chunk(Call c) {
  const int64_t count = c.integer("chunks");
  return equal_pieces(c, (extent(c) + count - 1) / count);
}

/// Cuts before each of `indices`, or into as many `sections`.
Vars cut_along(Call c, int axis) {
  const Var x = c.stored("self");
  Dims cuts = c.has("indices") ? c.dim_list("indices") : Dims();
  const int64_t count = c.integer("sections", 0);
  require(count <= kMaxPieces, "{} pieces are too many", count);
  for (int64_t i = 1; i < count; ++i) {
    const Dim each = size(x, axis) / count;
    cuts.push_back(each * i + least_of(i, size(x, axis) - each * count));
  }
  cuts.emplace_back(INT64_MAX);
  Vars pieces;
  for (size_t i = 0; i < cuts.size(); ++i) {
    pieces.push_back(slice(x, axis, i == 0 ? 0 : cuts[i - 1], cuts[i]));
  }
  return pieces;
}

Vars tensor_split(Call c) {
  return cut_along(c, c.axis("dim", 0));
}

AtenOp cutting_axis(std::string_view name, int axis) {
  return {name, "self sections indices",
          [axis](Call c) { return cut_along(c, axis == 1 && c.self().rank() == 1 ? 0 : axis); },
          Aliasing::Views};
}

Vars unbind(Call c) {
  Vars pieces;
  for (int64_t i = 0; i < std::ssize(c.results); ++i) {
    pieces.push_back(select(c.stored("self"), c.axis("dim", 0), i));
  }
  return pieces;
}

template <Vars (*kCut)(Call), Var (*kJoin)(const Vars&, int64_t) = concat>
AtenOp cutting(std::string_view names, std::string_view parameters) {
  return {names, parameters, kCut, Aliasing::Views, [](Call c, size_t index, Var updated) {
            Vars pieces = kCut(c);
            std::ranges::transform(pieces, pieces.begin(),
                                   [&](Var piece) { return cast(piece, updated.dtype()); });
            pieces.at(index) = updated;
            return kJoin(pieces, c.axis("dim", 0));
          }};
}

Lowered repeat_interleave(Call c) {
  const bool is_counts_alone = !c.has("self");
  Var x = is_counts_alone ? arange(c.builder(), size(c.self(), 0)) : c.self();
  x = c.has("dim") ? x : flatten(x);
  const int axis = axis_in(c.integer("dim", 0), x.rank());
  const Var counts = c.stored("repeats");
  if (element_count(counts.shape()) == 1) {
    Dims repeats(x.rank() + 1, 1);
    repeats[axis + 1] = Dim(counts);
    return flatten(tile(unsqueeze(x, axis + 1), repeats), axis, axis + 1);
  }
  // An output comes from the first entry whose running count passes its position.
  const Var ends = running_sum(cast(counts, DType::I64), 0);
  const Var positions = arange(
      c.builder(), c.has("output_size") ? c.arg("output_size").dim() : Dim(select(ends, 0, -1)));
  return gather(
      x, axis,
      reduce("reduce_sum", cast(at_most(ends, unsqueeze(positions, 1)), DType::I64), {1}, false));
}

Var rolled(Var x, const Dim& shift, int64_t axis) {
  const Dim length = size(x, axis);
  if (length.is(0) || shift.is(0)) {
    return x;
  }
  // Without `mod`, whose sign on a device is not Python's.
  const Dim back = Dim(0) - shift;
  const Dim cut = back - back / length * length;
  if (!cut.is_known()) {
    // Two pieces would not do, since either may turn out empty.
    return narrow(concat({x, x}, axis), axis, cut, length);
  }
  return cut.is(0) ? x : concat({slice(x, axis, cut, length), slice(x, axis, 0, cut)}, axis);
}

Lowered roll(Call c) {
  const Dims shifts = c.dim_list("shifts");
  const Ints axes = c.integers("dims");
  require(shifts.size() == std::max<size_t>(axes.size(), 1),
          "`shifts` and `dims` differ in length");
  Var x = c.x();
  for (size_t i = 0; i < axes.size(); ++i) {
    x = rolled(x, shifts[i], axes[i]);
  }
  return axes.empty() ? reshape(rolled(flatten(x), shifts[0], 0), sizes(x)) : x;
}

/// Moves the frequency 0 to the middle of each axis, or back.
Var centred_spectrum(Call c, int64_t direction) {
  Var x = c.x();
  for (const int64_t axis : c.axes("dim")) {
    x = rolled(x, size(x, axis) / 2 * direction, axis);
  }
  return x;
}

Lowered differences(Call c) {
  const int axis = c.axis("dim", -1);
  const int64_t order = c.per_axis("n", 1, 0, {1})[0];
  require(order <= kMaxRank, "{} differences are too many", order);
  Vars pieces;
  for (const std::string_view name : {"prepend", "self", "append"}) {
    if (c.has(name) && (order > 0 || name == "self")) {
      pieces.push_back(c.value(name));
    }
  }
  Var x = concat(pieces, axis);
  for (int64_t i = 0; i < order; ++i) {
    x = binary(x.dtype() == DType::Bool ? "logical_xor" : "sub", slice(x, axis, 1, INT64_MAX),
               slice(x, axis, 0, -1));
  }
  return x;
}

Lowered broadcast_all(Call c) {
  Dims common;
  for (const Arg& item : c.arg("tensors").items) {
    common = broadcast(common, sizes(c.stored(item)));
  }
  Vars results;
  for (const Arg& item : c.arg("tensors").items) {
    results.push_back(expand(c.stored(item), common));
  }
  return results;
}

Lowered meshgrid(Call c) {
  Vars lines;
  for (const Arg& item : c.arg("tensors").items) {
    lines.push_back(c.stored(item));
  }
  const int rank = static_cast<int>(lines.size());
  Dims grid;
  for (const Var line : lines) {
    grid.push_back(size(line, 0));
  }
  Vars results;
  for (int axis = 0; axis < rank; ++axis) {
    const Var filled = expand(along(lines[axis], axis, rank), grid);
    results.push_back(c.text("indexing", "ij") == "xy" && rank > 1 ? swap_axes(filled, 0, 1)
                                                                   : filled);
  }
  return results;
}

/// Splits the last three axes into `parts`, orders those, and merges them into `merged`.
Var rearranged(Var x, const Dims& parts, const Ints& order, const Dims& merged) {
  const Dims batch = part(sizes(x), 0, std::max(x.rank() - 3, 0));
  return reshape(transpose(reshape(x, joined({product(batch)}, parts)), order),
                 joined(batch, merged));
}

Lowered pixel_shuffle(Call c) {
  const Var x = c.x();
  const int64_t factor = c.per_axis("upscale_factor", 1, 1, {})[0];
  if (x.rank() == 4 && is_float(x.dtype())) {
    return c.builder().op("pixel_shuffle", {{"x", x}, {"upscale_factor", factor}});
  }
  const Dim channels = size(x, -3) / (factor * factor);
  return rearranged(x, {channels, factor, factor, size(x, -2), size(x, -1)}, {0, 1, 4, 2, 5, 3},
                    {channels, size(x, -2) * factor, size(x, -1) * factor});
}

Lowered pixel_unshuffle(Call c) {
  const Var x = c.x();
  const int64_t factor = c.per_axis("downscale_factor", 1, 1, {})[0];
  const Dim height = size(x, -2) / factor;
  const Dim width = size(x, -1) / factor;
  return rearranged(x, {size(x, -3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                    {size(x, -3) * factor * factor, height, width});
}

Lowered channel_shuffle(Call c) {
  const Dims all = sizes(c.x());
  const int64_t groups = c.integer("groups");
  return reshape(
      swap_axes(reshape(c.x(), {size(c.x(), 0), groups, size(c.x(), 1) / groups, product(all, 2)}),
                1, 2),
      all);
}

}  // namespace

Family joining_ops() {
  return {
      {"cat concat concatenate", "tensors dim",
       [](Call c) { return concatenated(c.values("tensors"), c.integer("dim", 0)); },
       Aliasing::Moves},
      {"stack", "tensors dim",
       [](Call c) { return stack(c.values("tensors"), c.integer("dim", 0)); }, Aliasing::Moves},
      stacking("hstack", 1, 1),
      stacking("vstack row_stack", 2, 0),
      cutting_axis("vsplit", 0),
      cutting_axis("hsplit", 1),
      cutting_axis("dsplit", 2),
      cutting<split_by_sizes>("split split_with_sizes unsafe_split unsafe_split_with_sizes",
                              "self split_size dim | split_sizes"),
      cutting<chunk>("chunk unsafe_chunk", "self chunks dim"),
      cutting<tensor_split>("tensor_split", "self sections indices dim"),
      cutting<unbind, stack>("unbind", "self dim"),
      {"broadcast_tensors", "tensors", broadcast_all, Aliasing::ViewsListed},
      {"diff", "self n dim prepend append", differences},
      {"channel_shuffle", "self groups", channel_shuffle, Aliasing::Moves},
      {"fft_fftshift", "self dim", [](Call c) { return centred_spectrum(c, 1); }, Aliasing::Moves},
      {"fft_ifftshift", "self dim", [](Call c) { return centred_spectrum(c, -1); },
       Aliasing::Moves},
      {"flip", "self dims",
       [](Call c) { return c.integers("dims").empty() ? c.x() : reverse(c.x(), c.axes("dims")); },
       Aliasing::Moves},
      {"fliplr", "self", [](Call c) { return reverse(c.x(), {1}); }, Aliasing::Moves},
      {"flipud", "self", [](Call c) { return reverse(c.x(), {0}); }, Aliasing::Moves},
      {"meshgrid", "tensors indexing", meshgrid, Aliasing::ViewsListed},
      {"pixel_shuffle", "self upscale_factor", pixel_shuffle, Aliasing::Moves},
      {"pixel_unshuffle", "self downscale_factor", pixel_unshuffle, Aliasing::Moves},
      {"repeat", "self repeats", [](Call c) { return tile(c.x(), c.dim_list("repeats")); },
       Aliasing::Moves},
      {"repeat_interleave", "repeats output_size | self repeats dim output_size", repeat_interleave,
       Aliasing::Moves},
      {"roll", "self shifts dims", roll, Aliasing::Moves},
      {"tile", "self dims", [](Call c) { return tile(c.x(), c.dim_list("dims")); },
       Aliasing::Moves},
  };
}

}  // namespace aneroid::lower
