#include "runtime/strided.h"

#include <algorithm>
#include <numeric>

#include "runtime/kernels/tasks.h"

namespace aneroid {
namespace {

using ops::View;

void append(View& view, const View& axes) {
  view.shape.insert(view.shape.end(), axes.shape.begin(), axes.shape.end());
  view.strides.insert(view.strides.end(), axes.strides.begin(), axes.strides.end());
}

/// The axes of `x`, which is replaced by a dense copy if it has none.
std::vector<View> axes_of(ThreadPool& pool, Strided& x) {
  if (std::optional<std::vector<View>> axes = x.axes()) {
    return std::move(*axes);
  }
  x = Strided(dense(pool, x));
  return *x.axes();
}

/// The last two axes of a view.
struct Plane {
  int64_t row_stride;
  int64_t column_stride;
};

void copy_block(const float* from, Plane source, float* to, Plane target, int64_t rows,
                int64_t columns) {
  if (source.column_stride == 1 && target.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(from + row * source.row_stride, columns, to + row * target.row_stride);
    }
    return;
  }
  // A few columns, such as the colours of an image, make too short an inner loop.
  if (columns < 8 && rows > columns) {
    copy_block(from, {source.column_stride, source.row_stride}, to,
               {target.column_stride, target.row_stride}, columns, rows);
    return;
  }
  // Narrow strips keep the cache lines of a transposed source in use until they are spent.
  constexpr int64_t kStrip = 16;
  for (int64_t first = 0; first < columns; first += kStrip) {
    const int64_t end = std::min(first + kStrip, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < end; ++column) {
        to[row * target.row_stride + column * target.column_stride] =
            from[row * source.row_stride + column * source.column_stride];
      }
    }
  }
}

}  // namespace

Order natural_order(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Strided::Strided(Tensor dense)
    : base(std::move(dense)), view(View::of(base.shape())), shape(base.shape()) {}

Strided::Strided(Tensor base, View view, Shape shape)
    : base(std::move(base)), view(std::move(view)), shape(std::move(shape)) {}

Strided Strided::allocate(const Shape& shape, const Order& order) {
  Strided value(Tensor::allocate(DType::F32, shape));
  int64_t stride = 1;
  for (size_t place = order.size(); place-- > 0;) {
    value.view.strides[order[place]] = stride;
    stride *= shape[order[place]];
  }
  return value;
}

std::optional<Tensor> Strided::in_place() const {
  int64_t count = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; count *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != count) {
      return std::nullopt;
    }
  }
  if (count == base.count()) {
    return base.reshaped(shape);
  }
  return Tensor(DType::F32, shape,
                base.bytes().slice(view.offset * sizeof(float), count * sizeof(float)));
}

std::optional<std::vector<View>> Strided::axes() const {
  View rest = view.collapsed();
  std::vector<View> axes(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      int64_t& size = rest.shape.back();
      const int64_t taken = std::min(needed, size);
      if (needed % taken != 0 || size % taken != 0) {
        return std::nullopt;
      }
      axes[axis].shape.insert(axes[axis].shape.begin(), taken);
      axes[axis].strides.insert(axes[axis].strides.begin(), rest.strides.back());
      needed /= taken;
      size /= taken;
      rest.strides.back() *= taken;
      if (size == 1) {
        rest.shape.pop_back();
        rest.strides.pop_back();
      }
    }
  }
  return axes;
}

Tensor dense(ThreadPool& pool, const Strided& x) {
  if (std::optional<Tensor> shared = x.in_place()) {
    return std::move(*shared);
  }
  Tensor copy = Tensor::allocate(DType::F32, x.shape);
  copy_view(pool, x.base.data<float>(), x.view, copy.mutable_data<float>(), View::of(x.view.shape));
  return copy;
}

Strided per_axis(ThreadPool& pool, Strided x) {
  if (x.view.shape == x.shape) {
    return x;
  }
  std::vector<int64_t> strides;
  for (const View& axis : axes_of(pool, x)) {
    if (axis.shape.size() > 1) {
      return Strided(dense(pool, x));
    }
    strides.push_back(axis.shape.empty() ? 1 : axis.strides[0]);
  }
  x.view = {x.shape, std::move(strides), x.view.offset};
  return x;
}

Strided permuted(ThreadPool& pool, Strided x, const Order& order) {
  if (x.view.shape == x.shape) {
    x.view = x.view.permuted(order);
    x.shape = x.view.shape;
    return x;
  }
  const std::vector<View> axes = axes_of(pool, x);
  Strided y(x.base, {{}, {}, x.view.offset}, {});
  for (const int64_t axis : order) {
    append(y.view, axes[axis]);
    y.shape.push_back(x.shape[axis]);
  }
  return y;
}

Strided tiled(ThreadPool& pool, Strided x, const Shape& reps) {
  const std::vector<View> axes = axes_of(pool, x);
  Strided y(x.base, {{}, {}, x.view.offset}, x.shape);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (reps[axis] != 1) {
      append(y.view, {{reps[axis]}, {0}});
    }
    append(y.view, axes[axis]);
    y.shape[axis] *= reps[axis];
  }
  return y;
}

Order memory_order(const Strided& x) {
  Order order = natural_order(x.shape.size());
  // An axis that has one element, or repeats one, may as well stay where it is.
  Order places;
  std::ranges::copy_if(order, std::back_inserter(places), [&](int64_t axis) {
    return x.shape[axis] > 1 && x.view.strides[axis] != 0;
  });
  Order sorted = places;
  std::ranges::sort(sorted, std::greater<>(),
                    [&](int64_t axis) { return std::abs(x.view.strides[axis]); });
  for (size_t i = 0; i < places.size(); ++i) {
    order[places[i]] = sorted[i];
  }
  return order;
}

void collapse_together(std::vector<View>& views, size_t least) {
  size_t kept = 0;
  for (size_t axis = 0; axis < views[0].shape.size(); ++axis) {
    const int64_t size = views[0].shape[axis];
    if (size == 1) {
      continue;
    }
    const bool merges = kept > 0 && std::ranges::all_of(views, [&](const View& view) {
                          return view.strides[kept - 1] == view.strides[axis] * size;
                        });
    kept += merges ? 0 : 1;
    for (View& view : views) {
      view.shape[kept - 1] = merges ? view.shape[kept - 1] * size : size;
      view.strides[kept - 1] = view.strides[axis];
    }
  }
  const size_t added = least - std::min(least, kept);
  for (View& view : views) {
    view.shape.resize(kept);
    view.strides.resize(kept);
    view.shape.insert(view.shape.begin(), added, 1);
    view.strides.insert(view.strides.begin(), added, 1);
  }
}

int64_t offset_of(const View& view, size_t rank, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = rank; axis-- > 0; index /= view.shape[axis]) {
    offset += index % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

void copy_view(ThreadPool& pool, const float* from, const View& source, float* to,
               const View& target) {
  std::vector<View> views = {source, target};
  collapse_together(views, 2);
  const size_t outer = views[0].shape.size() - 2;
  // If the source runs along another axis than the target, that one becomes the rows.
  const auto& strides = views[0].strides;
  const size_t run = std::find(strides.begin(), strides.begin() + outer, 1) - strides.begin();
  for (View& view : views) {
    std::swap(view.shape[run], view.shape[outer]);
    std::swap(view.strides[run], view.strides[outer]);
  }
  const Plane in{views[0].strides[outer], views[0].strides.back()};
  const Plane out{views[1].strides[outer], views[1].strides.back()};
  const int64_t rows = views[0].shape[outer];
  const int64_t columns = views[0].shape.back();
  const int64_t height = std::min<int64_t>(rows, 64);
  const int64_t blocks = kernels::divide_up(rows, height);
  const int64_t planes = element_count(views[0].shape) / rows / columns;
  kernels::for_each_range(pool, planes * blocks, height * columns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i % blocks * height;
      copy_block(
          from + (source.offset + offset_of(views[0], outer, i / blocks) + row * in.row_stride), in,
          to + (target.offset + offset_of(views[1], outer, i / blocks) + row * out.row_stride), out,
          std::min(height, rows - row), columns);
    }
  });
}

}  // namespace aneroid
