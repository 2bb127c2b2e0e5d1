#include <algorithm>
#include <array>

#include "bindings/bindings.h"
#include "formats/npz.h"
#include "support/error.h"

namespace aneroid::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  Code code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (dtype == DType::Bool) {
    code = Code::Bool;
  } else if (is_float(dtype)) {
    code = dtype == DType::BF16 ? Code::Bfloat : Code::Float;
  }
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(bits_of(dtype)), 1};
}

}  // namespace

Tensor borrow_tensor(const InputArray& array) {
  constexpr std::array kTypes = {DType::Bool, DType::F16, DType::F32, DType::F64, DType::BF16,
                                 DType::I8,   DType::I16, DType::I32, DType::I64, DType::U8,
                                 DType::U16,  DType::U32, DType::U64};
  const auto* dtype = std::ranges::find(kTypes, array.dtype(), dlpack_dtype);
  require(dtype != kTypes.end(), "an array must hold real numbers or booleans");
  return {*dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Bytes::borrow(array.data(), array.nbytes())};
}

nb::object to_numpy(const Tensor& tensor) {
  auto copy = std::make_unique<Tensor>(tensor.as(numpy_dtype(tensor.dtype())).clone());
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::dlpack::dtype dtype = dlpack_dtype(copy->dtype());
  void* data = const_cast<uint8_t*>(copy->bytes().data());
  const nb::capsule owner(copy.release(),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dtype).cast();
}

}  // namespace aneroid::python
