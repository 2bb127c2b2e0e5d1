#pragma once

#include "ir/tensor.h"

// Strided copies, from which every op that only moves data is made.
namespace aneroid::ops {

/// A choice of a dense tensor's elements: index i stands for element offset + sum(i * strides).
struct View {
  Shape shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  /// Every element of a tensor of this shape, in order.
  static View of(const Shape& shape);
  /// A tensor of shape `from`, repeated to fill `to`.
  static View broadcast(const Shape& from, const Shape& to);

  /// Axis i of the result is axis order[i] of this.
  View permuted(const std::vector<int64_t>& order) const;
  /// Keeps `size` elements of an axis, `step` apart from `begin`.
  View narrowed(int axis, int64_t begin, int64_t size, int64_t step = 1) const;
  /// The same elements in the same order, in as few axes as can be, and at least one.
  View collapsed() const;
};

/// `x` in a dtype whose elements take whole bytes.
Tensor addressable(const Tensor& x);

/// The elements of `x` that `view` chooses. They are shared if they are adjacent.
Tensor read_view(const Tensor& x, const View& view);

/// Overwrites the elements of `target` that `view` chooses with those of `source`, in order.
void write_view(Tensor& target, const View& view, const Tensor& source);

Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor transposed(const Tensor& x, const std::vector<int64_t>& order);

}  // namespace aneroid::ops
