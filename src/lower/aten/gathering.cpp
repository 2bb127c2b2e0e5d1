#include <cmath>

#include "lower/aten/advanced_index.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Var indices_in(Call c, std::string_view name) {
  return c.operand(name, DType::I64);
}

Lowered index(Call c) {
  const AdvancedIndex picked(c, c.x(), c.arg("indices").items);
  return gather(picked.merged(), picked.axis(), picked.rows());
}

Lowered index_select(Call c) {
  const Var rows = gather(with_rank(c.x(), 1), c.axis("dim"), with_rank(indices_in(c, "index"), 1));
  return c.x().rank() == 0 ? reshape(rows, {}) : rows;
}

Lowered gather_elements(Call c) {
  const Var given = indices_in(c, "index");
  const Var indices = with_rank(given, 1);
  if (element_count(given.shape()) == 0) {
    return full(c.builder(), sizes(given), c.dtype(), 0);
  }
  const int axis = c.axis("dim");
  // MIL wants the other sizes equal; PyTorch lets the indices' be smaller.
  Var x = with_rank(c.x(), 1);
  for (int other = 0; other < x.rank(); ++other) {
    x = other == axis || x.shape()[other] == kUnknown ? x
                                                      : narrow(x, other, 0, size(indices, other));
  }
  return reshape(gather_along(x, axis, indices), sizes(given));
}

Lowered take_along(Call c) {
  if (!c.has("dim") || c.x().rank() == 0) {
    const Var taken = gather(flatten(c.x()), 0, flatten(indices_in(c, "indices")));
    return c.has("dim") ? reshape(taken, {}) : taken;
  }
  const int axis = c.axis("dim");
  const Var indices = from_front(indices_in(c, "indices"), size(c.x(), axis));
  Dims common = broadcast(sizes(c.x()), sizes(indices));
  common[axis] = size(c.x(), axis);
  const Var x = expand(c.x(), common);
  common[axis] = size(indices, axis);
  return gather_along(x, axis, expand(indices, common));
}

Lowered masked_select(Call c) {
  const Var mask = c.operand("mask", DType::Bool);
  const Dims common = broadcast(sizes(c.x()), sizes(mask));
  return gather(flatten(expand(c.x(), common)), 0, flatten(nonzero(flatten(expand(mask, common)))));
}

/// Counts the boundaries that lie before each value.
Var bucket_of(Var values, Var boundaries, bool takes_right) {
  const Var column = unsqueeze(values, -1);
  const Var row = boundaries.rank() > 1 ? unsqueeze(boundaries, -2) : boundaries;
  const Var is_before = !(takes_right ? greater(row, column) : at_least(row, column));
  return reduce("reduce_sum", cast(is_before, DType::I64), {-1}, false);
}

Lowered search(Call c, std::string_view boundaries) {
  const DType dtype = c.common_dtype("self", boundaries);
  return bucket_of(c.operand("self", dtype), c.operand(boundaries, dtype),
                   c.flag("right") || c.text("side", "") == "right");
}

/// `padding` is the index to leave out, or -1.
/// For each bag and index, whether the bag holds it. A bag ends where the next of `offsets` starts.
Var membership(Var indices, Var offsets, const Dim& bags, int64_t padding) {
  const Var bag = bucket_of(arange(indices.builder(), size(indices, 0)), offsets, true) - 1;
  const Var is_member = equal(unsqueeze(arange(indices.builder(), bags), 1), bag);
  return padding < 0 ? is_member : is_member & unequal(indices, static_cast<double>(padding));
}

Var embedding_bag(Call c, int64_t padding) {
  const Var indices = indices_in(c, "indices");
  const Var offsets = indices_in(c, "offsets");
  const bool is_closed = c.flag("include_last_offset");
  const Dim bags = size(offsets, 0) - (is_closed ? 1 : 0);
  const Var is_member = membership(indices, narrow(offsets, 0, 0, bags), bags, padding);
  const Var rows = gather(c.value("weight"), 0, indices);
  const Var count = reduce("reduce_sum", cast(is_member, DType::F32), {1});
  constexpr int kMean = 1;
  constexpr int kMax = 2;
  if (c.integer("mode", 0) == kMax) {
    return where(greater(count, 0),
                 reduce("reduce_max", where(unsqueeze(is_member, 2), rows, -INFINITY), {1}, false),
                 0.0);
  }
  // PyTorch heeds the closing offset only here; everywhere else the last bag takes the rest.
  const Var is_summed =
      is_closed && padding < 0 ? membership(indices, offsets, bags, -1) : is_member;
  const Var sums = matmul(cast(is_summed, DType::F32) * c.value("per_sample_weights", 1), rows);
  return c.integer("mode", 0) == kMean ? sums / maximum(count, 1) : sums;
}

/// Here a negative index to leave out counts from the end.
Lowered public_embedding_bag(Call c) {
  const int64_t index = c.integer("padding_idx", 0);
  return embedding_bag(
      c, c.has("padding_idx") ? index + (index < 0 ? size(c.x(), 0).known() : 0) : -1);
}

}  // namespace

Var from_front(Var indices, const Dim& size) {
  return where(less(indices, 0), indices + size.var(indices.builder()), indices);
}

Var positions_of(Var x) {
  return reshape(arange(x.builder(), product(sizes(x))), sizes(x));
}

Family gathering_ops() {
  constexpr std::string_view kBag =
      "weight indices offsets scale_grad_by_freq mode sparse per_sample_weights "
      "include_last_offset padding_idx";
  return {
      {"bucketize", "self boundaries out_int32 right",
       [](Call c) { return search(c, "boundaries"); }},
      {"searchsorted", "sorted_sequence self out_int32 right side",
       [](Call c) { return search(c, "sorted_sequence"); }},
      {"embedding", "weight indices padding_idx scale_grad_by_freq sparse",
       [](Call c) { return gather(c.x(), 0, indices_in(c, "indices")); }, Aliasing::Moves},
      {"embedding_bag", kBag, public_embedding_bag},
      {"_embedding_bag _embedding_bag_forward_only", kBag,
       [](Call c) { return embedding_bag(c, c.integer("padding_idx", -1)); }},
      {"gather", "self dim index sparse_grad", gather_elements, Aliasing::Moves},
      {"index _unsafe_index", "self indices", index, Aliasing::Moves},
      {"index_select", "self dim index", index_select, Aliasing::Moves},
      {"masked_select", "self mask", masked_select, Aliasing::Moves},
      {"nonzero argwhere", "self", [](Call c) { return nonzero(c.self()); }},
      {"nonzero_numpy", "self", [](Call c) { return nonzero_by_axis(c.self()); }},
      {"take", "self index",
       [](Call c) {
         return gather(flatten(c.x()), 0,
                       from_front(indices_in(c, "index"), product(sizes(c.x()))));
       },
       Aliasing::Moves},
      {"take_along_dim", "self indices dim", take_along, Aliasing::Moves},
  };
}

}  // namespace aneroid::lower
