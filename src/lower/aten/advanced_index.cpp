#include "lower/aten/advanced_index.h"

#include <algorithm>
#include <map>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Non-negative indices by the axis that they are for.
std::map<int64_t, Var> indices_by_axis(Call c, Var x, const std::vector<Arg>& indices) {
  std::map<int64_t, Var> by_axis;
  int64_t axis = 0;
  for (const Arg& index : indices) {
    if (index.kind == Arg::Kind::None) {
      ++axis;
    } else if (index.dtype == DType::Bool || index.dtype == DType::U8) {
      for (const Var column :
           c.stored(index).rank() > 0 ? nonzero_by_axis(c.stored(index)) : Vars()) {
        by_axis.emplace(axis++, column);
      }
    } else {
      by_axis.emplace(axis, from_front(c.operand(index, DType::I64), size(x, axis)));
      ++axis;
    }
  }
  require(!by_axis.empty() && axis <= x.rank(), "the indices do not suit a tensor of rank {}",
          x.rank());
  return by_axis;
}

}  // namespace

Var nonzero(Var x) {
  Builder& builder = x.builder();
  const Var marks = cast(cast(x, DType::Bool), DType::F32);
  const Var found = cast(unary("non_zero", with_rank(marks, 1)), DType::I64);
  if (const std::optional<Tensor> known = marks.constant()) {
    const std::vector<double> values = known->to_reals();
    Ints coordinates;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      for (int64_t axis = 0, rest = known->count(); axis < x.rank() && values[i] != 0; ++axis) {
        rest /= known->shape()[axis];
        coordinates.push_back(i / rest % known->shape()[axis]);
      }
    }
    return builder.constant(
        Tensor::from_ints(DType::I64, {std::ranges::count(values, 1.0), x.rank()}, coordinates));
  }
  return narrow(found, 1, 0, x.rank());
}

Vars nonzero_by_axis(Var x) {
  const Var coordinates = nonzero(with_rank(x, 1));
  Vars columns;
  for (int axis = 0; axis < std::max(x.rank(), 1); ++axis) {
    columns.push_back(select(coordinates, 1, axis));
  }
  return columns;
}

AdvancedIndex::AdvancedIndex(const AtenCall& call, Var x, const std::vector<Arg>& indices)
    : merged_(x), rows_(x.builder().integer(0)) {
  const std::map<int64_t, Var> by_axis = indices_by_axis(call, x, indices);
  const int64_t first = by_axis.begin()->first;
  const bool are_adjacent = by_axis.rbegin()->first - first + 1 == std::ssize(by_axis);
  order_ = iota(0, x.rank());
  if (!are_adjacent) {
    std::ranges::stable_partition(order_, [&](int64_t axis) { return by_axis.contains(axis); });
  }
  axis_ = are_adjacent ? static_cast<int>(first) : 0;
  for (const auto& [axis, index] : by_axis) {
    rows_ = axis == first ? index : rows_ * size(x, axis).var(x.builder()) + index;
  }
  const Var ordered = transpose(x, order_);
  ordered_sizes_ = sizes(ordered);
  merged_ = flatten(ordered, axis_, axis_ + std::ssize(by_axis) - 1);
}

Dims AdvancedIndex::picked_sizes() const {
  const Dims all = sizes(merged_);
  return joined(joined(part(all, 0, axis_), sizes(rows_)), part(all, axis_ + 1));
}

Var AdvancedIndex::restored(Var merged) const {
  Ints inverse(order_.size());
  for (size_t i = 0; i < order_.size(); ++i) {
    inverse[order_[i]] = static_cast<int64_t>(i);
  }
  return transpose(reshape(merged, ordered_sizes_), inverse);
}

}  // namespace aneroid::lower
