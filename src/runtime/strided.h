#pragma once

#include <optional>
#include <vector>

#include "ir/tensor.h"
#include "ops/view.h"
#include "support/thread_pool.h"

namespace aneroid {

/// Axes from the outermost in memory to the innermost.
using Order = std::vector<int64_t>;

Order natural_order(size_t rank);

/// An fp32 value, not empty, whose elements need not lie in order. Transposing, slicing, tiling
/// and reshaping make one without a copy, and convolutions pass images on with channels last.
struct Strided {
  explicit Strided(Tensor dense);
  Strided(Tensor base, ops::View view, Shape shape);

  /// Uninitialised storage for a value of `shape`, laid out in `order`.
  static Strided allocate(const Shape& shape, const Order& order);

  /// The first element.
  const float* data() const { return base.data<float>() + view.offset; }
  /// The same, for filling a value from `allocate`.
  float* mutable_data() { return base.mutable_data<float>() + view.offset; }

  /// The value as a tensor, if that takes no copy.
  std::optional<Tensor> in_place() const;

  /// For each axis of the value, the axes of the view that it is made of; nothing if an axis of
  /// the view straddles two of them.
  std::optional<std::vector<ops::View>> axes() const;

  Tensor base;
  /// The elements of `base`, in the value's order. Its shape need not be the value's.
  ops::View view;
  Shape shape;
};

// These copy `x` only where its strides cannot express the result.

/// `x` with its elements in order.
Tensor dense(ThreadPool& pool, const Strided& x);
/// `x` with one stride for each of its axes.
Strided per_axis(ThreadPool& pool, Strided x);
/// Axis i of the result is axis order[i] of `x`.
Strided permuted(ThreadPool& pool, Strided x, const Order& order);
Strided tiled(ThreadPool& pool, Strided x, const Shape& reps);

/// The order in which the axes of a value from `per_axis` lie.
Order memory_order(const Strided& x);

/// Drops the axes of size 1 from views of one shape, and merges those that are adjacent in all of
/// them. Leaves at least `least` axes.
void collapse_together(std::vector<ops::View>& views, size_t least);

/// Copies between two views of one shape, which are counted from these pointers.
void copy_view(ThreadPool& pool, const float* from, const ops::View& source, float* to,
               const ops::View& target);

/// Where item `index` of the first `rank` axes of a view starts, less the view's own offset.
int64_t offset_of(const ops::View& view, size_t rank, int64_t index);

}  // namespace aneroid
