#include "runtime/twins/matrices.h"

#include "ops/checks.h"

namespace aneroid::twins {

using ops::View;

std::optional<Matrices> find_matrices(const Strided& x, const Shape& batch) {
  const std::optional<std::vector<View>> axes = x.axes();
  if (!axes || axes->end()[-1].shape.size() > 1 || axes->end()[-2].shape.size() > 1) {
    return std::nullopt;
  }
  const View& rows = axes->end()[-2];
  const View& columns = axes->back();
  Matrices matrices{x.base,
                    {},
                    rows.shape.empty() ? x.shape.back() : rows.strides[0],
                    columns.shape.empty() ? 1 : columns.strides[0]};
  View outer;
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    const size_t back = batch.size() - axis + 2;
    const bool repeats = back > x.shape.size() || x.shape.end()[-back] == 1;
    const View own = repeats ? View{{batch[axis]}, {0}} : axes->end()[-back];
    outer.shape = ops::joined(outer.shape, own.shape);
    outer.strides = ops::joined(outer.strides, own.strides);
  }
  for (int64_t item = 0, items = element_count(batch); item < items; ++item) {
    matrices.starts.push_back(x.data() + offset_of(outer, outer.shape.size(), item));
  }
  return matrices;
}

Matrices matrices_of(ThreadPool& pool, const Strided& x, const Shape& batch, bool may_transpose) {
  std::optional<Matrices> found = find_matrices(x, batch);
  if (found && ((found->column_stride == 1 && found->row_stride > 0) ||
                (may_transpose && found->row_stride == 1 && found->column_stride > 0))) {
    return std::move(*found);
  }
  return *find_matrices(Strided(dense(pool, x)), batch);
}

Strided as_matrices(ThreadPool& pool, Strided x, const Shape& batch, int64_t rows, int64_t columns,
                    bool is_transposed) {
  x.shape = ops::joined(batch, is_transposed ? Shape{columns, rows} : Shape{rows, columns});
  if (!is_transposed) {
    return x;
  }
  Order order = natural_order(x.shape.size());
  std::swap(order.end()[-1], order.end()[-2]);
  return permuted(pool, std::move(x), order);
}

}  // namespace aneroid::twins
