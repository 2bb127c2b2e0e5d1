#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "lower/aten/advanced_index.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Drops leading axes of size 1 that a value has beyond `rank`, as assignment does.
Var at_most_rank(Var x, size_t rank) {
  while (std::cmp_greater(x.rank(), rank)) {
    x = squeeze(x, 0);
  }
  return x;
}

Lowered index_put(Call c) {
  const std::vector<Arg>& indices = c.arg("indices").items;
  const Var values = c.value("values");
  const bool accumulates = c.flag("accumulate");
  // One value under one mask needs no list of places, whose length only a run would know.
  if (indices.size() == 1 && indices[0].dtype == DType::Bool &&
      element_count(values.shape()) == 1 && !accumulates) {
    Var mask = c.stored(indices[0]);
    while (mask.rank() < c.x().rank()) {
      mask = unsqueeze(mask, -1);
    }
    return where(mask, reshape(values, {}), c.x());
  }
  const AdvancedIndex picked(c, c.x(), indices);
  const Dims wanted = picked.picked_sizes();
  const Var rows = flatten(picked.rows());
  Dims flat = sizes(picked.merged());
  flat[picked.axis()] = size(rows, 0);
  const Var updates = reshape(expand(at_most_rank(values, wanted.size()), wanted), flat);
  return picked.restored(scatter("scatter", picked.merged(), picked.axis(), rows, updates,
                                 accumulates ? "add" : "update"));
}

/// Writes whole entries along an axis.
Var written_rows(Call c, Var target, Var updates, std::string_view mode) {
  const Var x = with_rank(target, 1);
  const int axis = c.axis("dim");
  const Var rows = from_front(flatten(c.operand("index", DType::I64)), size(x, axis));
  Dims wanted = sizes(x);
  wanted[axis] = size(rows, 0);
  return reshape(scatter("scatter", x, axis, rows, expand(updates, wanted), mode), sizes(c.x()));
}

/// Writes single elements. PyTorch lets the indices be smaller than both other tensors.
Var written_elements(Call c, Var target, Var source, std::string_view mode) {
  const Var x = with_rank(target, 1);
  const Var indices = with_rank(c.operand("index", DType::I64), 1);
  const int axis = c.axis("dim");
  if (element_count(indices.shape()) == 0) {
    return target;
  }
  Var updates = source.rank() == 0 ? expand(source, sizes(indices)) : source;
  Var corner = positions_of(x);
  for (int other = 0; other < x.rank(); ++other) {
    const bool varies = indices.shape().at(other) == kUnknown;
    updates = varies && updates.shape().at(other) == kUnknown
                  ? updates
                  : narrow(updates, other, 0, size(indices, other));
    corner = other == axis || (varies && x.shape()[other] == kUnknown)
                 ? corner
                 : narrow(corner, other, 0, size(indices, other));
  }
  const Var result = corner.shape() == x.shape()
                         ? scatter("scatter_along_axis", x, axis, indices, updates, mode)
                         : scatter_flat(x, gather_along(corner, axis, indices), updates, mode);
  return reshape(result, sizes(target));
}

std::string_view mode_for(const std::string& reduction) {
  static const std::map<std::string, std::string_view> modes = {
      {"", "update"},      {"add", "add"},  {"sum", "add"},  {"mean", "add"},
      {"multiply", "mul"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
  require(modes.contains(reduction), "there is no reduction `{}`", reduction);
  return modes.at(reduction);
}

Lowered scatter_elements(Call c) {
  return written_elements(c, c.x(), c.value(c.has("src") ? "src" : "value"),
                          mode_for(c.text("reduce", "")));
}

/// `write` puts its second argument into its first by a mode, at the places that the call names.
Var reduced_into(Call c, Var source, Var (*write)(Call, Var, Var, std::string_view)) {
  const std::string_view mode = mode_for(c.text("reduce"));
  const bool keeps_self = c.flag("include_self", true);
  Var x = c.x();
  if (!keeps_self) {
    // Any one of the updates is neutral for the largest and the smallest.
    const bool is_extreme = mode == "max" || mode == "min";
    x = write(c, x, is_extreme ? source : c.number(mode == "mul" ? 1 : 0), "update");
  }
  const Var combined = write(c, x, source, mode);
  if (c.text("reduce") != "mean") {
    return combined;
  }
  const Var start = full(c.builder(), sizes(x), c.dtype(), keeps_self ? 1 : 0);
  const Var count = maximum(write(c, start, c.number(1), "add"), 1);
  return is_float(c.dtype()) ? combined / count : floor_div(combined, count);
}

Lowered put_flat(Call c) {
  const Var places = from_front(c.operand("index", DType::I64), product(sizes(c.x())));
  return scatter_flat(c.x(), places, c.value("source"), c.flag("accumulate") ? "add" : "update");
}

Lowered masked_scatter(Call c) {
  const Dims common = broadcast(sizes(c.x()), sizes(c.tensor("mask")));
  const Var mask = flatten(expand(c.operand("mask", DType::Bool), common));
  const Var x = flatten(expand(c.x(), common));
  if (element_count(c.value("source").shape()) == 0) {
    return reshape(x, common);
  }
  const Var taken = running_sum(mask, 0);
  return reshape(where(mask, gather(flatten(c.value("source")), 0, maximum(taken - 1, 0)), x),
                 common);
}

}  // namespace

Var scatter_flat(Var x, Var positions, Var updates, std::string_view mode) {
  return reshape(scatter("scatter", flatten(x), 0, flatten(positions), flatten(updates), mode),
                 sizes(x));
}

Family scattering_ops() {
  return {
      {"index_add", "self dim index source alpha",
       [](Call c) {
         return written_rows(
             c, c.x(), c.has("alpha") ? c.value("source") * c.value("alpha") : c.value("source"),
             "add");
       }},
      {"index_copy", "self dim index source",
       [](Call c) { return written_rows(c, c.x(), c.value("source"), "update"); }, Aliasing::Moves},
      {"index_fill", "self dim index value",
       [](Call c) { return written_rows(c, c.x(), c.value("value"), "update"); }, Aliasing::Moves},
      {"index_put _unsafe_index_put", "self indices values accumulate", index_put},
      {"masked_scatter", "self mask source", masked_scatter, Aliasing::Moves},
      {"scatter", "self dim index src | self dim index value reduce", scatter_elements},
      {"scatter_add", "self dim index src",
       [](Call c) { return written_elements(c, c.x(), c.value("src"), "add"); }},
      {"scatter_reduce", "self dim index src reduce include_self",
       [](Call c) { return reduced_into(c, c.value("src"), written_elements); }},
      {"index_reduce", "self dim index source reduce include_self",
       [](Call c) { return reduced_into(c, c.value("source"), written_rows); }},
      {"put", "self index source accumulate", put_flat},
  };
}

}  // namespace aneroid::lower
