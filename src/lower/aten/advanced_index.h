#pragma once

#include "lower/aten_call.h"

namespace aneroid::lower {

/// NumPy's advanced indexing, reduced to picking rows: the indexed axes of a tensor are brought
/// together and merged into one, and the indices into one tensor of positions along it.
class AdvancedIndex {
 public:
  /// `indices` has a tensor or None for each leading axis of `x`. A mask covers several axes.
  AdvancedIndex(const AtenCall& call, Var x, const std::vector<Arg>& indices);

  /// `x` with its indexed axes merged into `axis()`.
  Var merged() const { return merged_; }
  int axis() const { return axis_; }
  Var rows() const { return rows_; }
  /// The sizes of the elements picked.
  Dims picked_sizes() const;
  /// Brings a tensor like `merged()` back to the form of `x`.
  Var restored(Var merged) const;

 private:
  Var merged_;
  Var rows_;
  int axis_ = 0;
  Ints order_;
  Dims ordered_sizes_;
};

/// The coordinates of the elements that are not zero, as int64 [count, rank].
Var nonzero(Var x);
/// The same as a vector for each axis.
Vars nonzero_by_axis(Var x);

}  // namespace aneroid::lower
