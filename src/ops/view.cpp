#include "ops/view.h"

#include <cstring>

#include "ops/array.h"

namespace aneroid::ops {
namespace {

template <int Width>
void copy_elements(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step,
                   int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * Width, from + i * from_step * Width, Width);
  }
}

void copy_row(int width, const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step,
              int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * width);
  } else if (width == 1) {
    copy_elements<1>(from, from_step, to, to_step, count);
  } else if (width == 2) {
    copy_elements<2>(from, from_step, to, to_step, count);
  } else if (width == 4) {
    copy_elements<4>(from, from_step, to, to_step, count);
  } else {
    copy_elements<8>(from, from_step, to, to_step, count);
  }
}

/// Calls `visit(strided, dense)` with where each row starts, in the view and in a dense copy.
template <typename Visit>
void for_each_row(const View& view, Visit visit) {
  const int64_t count = element_count(view.shape);
  const int last = static_cast<int>(view.shape.size()) - 1;
  std::vector<int64_t> index(last);
  int64_t offset = view.offset;
  for (int64_t done = 0; done < count; done += view.shape[last]) {
    visit(offset, done);
    for (int axis = last - 1; axis >= 0; --axis) {
      offset += view.strides[axis];
      if (++index[axis] < view.shape[axis]) {
        break;
      }
      offset -= index[axis] * view.strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

View View::of(const Shape& shape) {
  element_count(shape);  // Bounds the products below.
  View view{shape, std::vector<int64_t>(shape.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.strides[axis] = stride;
    stride *= shape[axis];
  }
  return view;
}

View View::broadcast(const Shape& from, const Shape& to) {
  ANEROID_ASSERT(from.size() <= to.size());
  View view = of(joined(Shape(to.size() - from.size(), 1), from));
  for (size_t axis = 0; axis < to.size(); ++axis) {
    ANEROID_ASSERT(view.shape[axis] == to[axis] || view.shape[axis] == 1);
    view.strides[axis] *= view.shape[axis] == 1 ? 0 : 1;
  }
  view.shape = to;
  return view;
}

View View::permuted(const std::vector<int64_t>& order) const {
  View view = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

View View::narrowed(int axis, int64_t begin, int64_t size, int64_t step) const {
  View view = *this;
  view.offset += begin * strides[axis];
  view.shape[axis] = size;
  view.strides[axis] *= size > 1 ? step : 1;
  return view;
}

View View::collapsed() const {
  View view{{}, {}, offset};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    if (!view.shape.empty() && view.strides.back() == strides[axis] * shape[axis]) {
      view.shape.back() *= shape[axis];
      view.strides.back() = strides[axis];
    } else {
      view.shape.push_back(shape[axis]);
      view.strides.push_back(strides[axis]);
    }
  }
  return view.shape.empty() ? View{{1}, {1}, offset} : view;
}

Tensor addressable(const Tensor& x) {
  require(x.dtype() != DType::String, "strings are not supported here");
  if (bits_of(x.dtype()) >= 8) {
    return x;
  }
  return x.as(is_signed_integer(x.dtype()) ? DType::I8 : DType::U8);
}

Tensor read_view(const Tensor& x, const View& view) {
  const Tensor source = addressable(x);
  if (element_count(view.shape) == 0) {
    return Tensor::allocate(source.dtype(), view.shape);
  }
  const int width = bits_of(source.dtype()) / 8;
  const View rows = view.collapsed();
  if (rows.shape.size() == 1 && rows.strides[0] == 1) {
    return rows.shape[0] == source.count()
               ? source.reshaped(view.shape)
               : Tensor(source.dtype(), view.shape,
                        source.bytes().slice(rows.offset * width, rows.shape[0] * width));
  }
  const Bytes bytes = source.bytes();
  Tensor result = Tensor::allocate(source.dtype(), view.shape);
  auto* out = result.mutable_data<uint8_t>();
  for_each_row(rows, [&](int64_t strided, int64_t dense) {
    copy_row(width, bytes.data() + strided * width, rows.strides.back(), out + dense * width, 1,
             rows.shape.back());
  });
  return result;
}

void write_view(Tensor& target, const View& view, const Tensor& source) {
  ANEROID_ASSERT(element_count(view.shape) == source.count());
  const int width = bits_of(target.dtype()) / 8;
  const Bytes bytes = source.as(target.dtype()).bytes();
  const View rows = view.collapsed();
  auto* out = target.mutable_data<uint8_t>();
  for_each_row(rows, [&](int64_t strided, int64_t dense) {
    copy_row(width, bytes.data() + dense * width, 1, out + strided * width, rows.strides.back(),
             rows.shape.back());
  });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : read_view(x, View::broadcast(x.shape(), shape));
}

Tensor transposed(const Tensor& x, const std::vector<int64_t>& order) {
  return read_view(x, View::of(x.shape()).permuted(order));
}

}  // namespace aneroid::ops
