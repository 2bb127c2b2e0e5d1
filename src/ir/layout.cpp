#include "ir/layout.h"

#include <cstring>

#include "support/error.h"

namespace aneroid {
namespace {

bool is_row_major(const Shape& shape, const std::vector<int64_t>& strides) {
  const std::vector<int64_t> packed = contiguous_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != packed[axis]) {
      return false;
    }
  }
  return true;
}

/// Calls `visit` with each element's row-major index and its strided one.
template <typename Visit>
void for_each_element(const Shape& shape, const std::vector<int64_t>& strides, Visit visit) {
  std::vector<int64_t> position(shape.size(), 0);
  const int64_t count = element_count(shape);
  int64_t offset = 0;
  for (int64_t index = 0; index < count; ++index) {
    visit(index, offset);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) {
        offset += strides[axis];
        break;
      }
      offset -= strides[axis] * (shape[axis] - 1);
      position[axis] = 0;
    }
  }
}

void require_inside(const Shape& shape, const std::vector<int64_t>& strides, int64_t available) {
  int64_t room = available - 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t steps = shape[axis] - 1;
    if (steps > 0) {
      require(strides[axis] >= 0 && strides[axis] <= room / steps,
              "a tensor's strides reach outside its storage");
      room -= strides[axis] * steps;
    }
  }
  require(room >= 0, "a tensor's storage is empty");
}

}  // namespace

std::vector<int64_t> contiguous_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  if (element_count(shape) > 0) {
    for (size_t axis = shape.size(); axis-- > 1;) {
      strides[axis - 1] = strides[axis] * shape[axis];
    }
  }
  return strides;
}

std::vector<int64_t> strides_in_order(const Shape& shape, const std::vector<uint8_t>& dim_order) {
  if (dim_order.size() != shape.size() || element_count(shape) == 0) {
    return contiguous_strides(shape);
  }
  std::vector<int64_t> strides(shape.size(), 1);
  int64_t step = 1;
  for (size_t place = shape.size(); place-- > 0;) {
    strides.at(dim_order[place]) = step;
    step *= shape[dim_order[place]];
  }
  return strides;
}

Tensor gather_strided(DType dtype, const Shape& shape, const std::vector<int64_t>& strides,
                      const Bytes& storage) {
  const int64_t width = bits_of(dtype) / 8;
  ANEROID_ASSERT(width > 0 && strides.size() == shape.size());
  const int64_t count = element_count(shape);
  if (count == 0 || is_row_major(shape, strides)) {
    return {dtype, shape, storage.slice(0, count * width)};
  }
  require_inside(shape, strides, static_cast<int64_t>(storage.size()) / width);
  Tensor result = Tensor::allocate(dtype, shape);
  auto* target = const_cast<uint8_t*>(result.bytes().data());
  for_each_element(shape, strides, [&](int64_t index, int64_t offset) {
    std::memcpy(target + index * width, storage.data() + offset * width, width);
  });
  return result;
}

void scatter_strided(const Tensor& tensor, const std::vector<int64_t>& strides, void* target) {
  const Bytes source = tensor.bytes();
  if (source.empty()) {
    return;
  }
  if (is_row_major(tensor.shape(), strides)) {
    std::memmove(target, source.data(), source.size());
    return;
  }
  const int64_t width = bits_of(tensor.dtype()) / 8;
  for_each_element(tensor.shape(), strides, [&](int64_t index, int64_t offset) {
    std::memcpy(static_cast<uint8_t*>(target) + offset * width, source.data() + index * width,
                width);
  });
}

}  // namespace aneroid
