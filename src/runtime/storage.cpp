#include "runtime/storage.h"

#include "support/half_arrays.h"

namespace aneroid {

Tensor stored(Tensor value, DType declared, bool rounds) {
  const bool needs_rounding = rounds && declared == DType::F16 && value.dtype() != DType::F16;
  value = value.as(storage_dtype(declared));
  if (needs_rounding) {
    if (!value.is_writable()) {
      value = value.clone();
    }
    round_to_halves(value.mutable_data<float>(), value.count());
  }
  return value;
}

}  // namespace aneroid
