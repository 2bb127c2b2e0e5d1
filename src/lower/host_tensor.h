#pragma once

#include <numeric>

#include "ir/host.h"

namespace aneroid {

/// A tensor of `type` in row-major order, with no memory yet.
inline HostValue unplanned_tensor(const Type& type) {
  HostValue value{.kind = HostValue::Kind::Tensor};
  value.tensor = {.scalar_type = scalar_type_of(type.dtype),
                  .shape = type.shape,
                  .dim_order = std::vector<uint8_t>(type.shape.size())};
  std::iota(value.tensor.dim_order.begin(), value.tensor.dim_order.end(), 0);
  return value;
}

}  // namespace aneroid
