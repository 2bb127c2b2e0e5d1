#include "runtime/storage.h"

#include "runtime/kernels/convert.h"

namespace aneroid {

Tensor converted(const Tensor& value, DType dtype) {
  if (value.dtype() == DType::F16 && dtype == DType::F32) {
    const Bytes halves = value.bytes();
    Tensor wide = Tensor::allocate(dtype, value.shape());
    kernels::half_to_float(halves.data(), wide.mutable_data<float>(), wide.count());
    return wide;
  }
  if (value.dtype() == DType::F32 && dtype == DType::F16) {
    const Tensor wide = value.as(DType::F32);
    Tensor narrow = Tensor::allocate(dtype, value.shape());
    kernels::float_to_half(wide.data<float>(), narrow.mutable_data<uint8_t>(), wide.count());
    return narrow;
  }
  return value.as(dtype);
}

Tensor stored(Tensor value, DType declared, bool rounds) {
  const bool needs_rounding = rounds && declared == DType::F16 && value.dtype() != DType::F16;
  value = converted(value, storage_dtype(declared));
  if (needs_rounding) {
    if (!value.is_writable()) {
      value = value.clone();
    }
    kernels::round_to_half(value.mutable_data<float>(), value.count());
  }
  return value;
}

}  // namespace aneroid
