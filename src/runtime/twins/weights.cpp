#include "runtime/twins/weights.h"

#include <algorithm>

#include "ops/view.h"
#include "runtime/storage.h"

namespace aneroid::twins {
namespace {

using kernels::Storage;

std::optional<Storage> integer_storage(DType dtype) {
  switch (dtype) {
    case DType::I8:
      return Storage::kInt8;
    case DType::U8:
      return Storage::kUint8;
    case DType::I4:
      return Storage::kInt4;
    case DType::U4:
      return Storage::kUint4;
    default:
      return std::nullopt;
  }
}

HeldWeights matrix_of(const Tensor& data, Storage storage) {
  const Bytes bytes = data.bytes();
  return {{bytes.data(), storage, data.shape()[0], data.count() / data.shape()[0]}, bytes};
}

/// `grid` gives the number of blocks along each axis of `data`.
std::optional<HeldWeights> quantized(const Tensor& data, const Shape& grid, const Tensor& scales,
                                     const Tensor* offsets) {
  const std::optional<Storage> storage = integer_storage(data.dtype());
  const int64_t blocks = element_count(grid);
  // The blocks of a row must be runs, so only its first axis may be divided.
  if (!storage || data.rank() < 2 || blocks != grid[0] * grid[1]) {
    return std::nullopt;
  }
  const auto on_grid = [&](const Tensor& values) {
    return ops::broadcast_to(converted(values, DType::F32).reshaped({values.count()}), {blocks});
  };
  HeldWeights held = matrix_of(data, *storage);
  held.scales = on_grid(scales);
  held.weights.scales = held.scales.data<float>();
  held.weights.block_n = held.weights.n / grid[0];
  held.weights.block_k = held.weights.k / grid[1];
  if (offsets != nullptr) {
    const Tensor wide = on_grid(*offsets);
    if (std::any_of(wide.data<float>(), wide.data<float>() + blocks,
                    [](float x) { return x != 0; })) {
      held.offsets = wide;
      held.weights.offsets = held.offsets.data<float>();
    }
  }
  return held;
}

std::optional<HeldWeights> quantized(const OpCall& call) {
  if (call.op.type == "constexpr_blockwise_shift_scale") {
    return quantized(call.tensor("data"), call.tensor("scale").shape(), call.tensor("scale"),
                     call.has("offset") ? &call.tensor("offset") : nullptr);
  }
  if (call.op.type != "constexpr_affine_dequantize") {
    return std::nullopt;
  }
  const Tensor& data = call.tensor("quantized_data");
  Shape grid(data.rank(), 1);
  if (const int64_t count =
          std::max(call.tensor("scale").count(), call.tensor("zero_point").count());
      count > 1) {
    grid[(call.integer("axis") + data.rank()) % data.rank()] = count;
  }
  return quantized(data, grid, call.tensor("scale"), &call.tensor("zero_point"));
}

}  // namespace

HeldWeights dense_weights(const Tensor& tensor) {
  if (tensor.dtype() == DType::F16) {
    return matrix_of(tensor, Storage::kFloat16);
  }
  return matrix_of(tensor.dtype() == DType::F32 ? tensor : tensor.as(DType::F32),
                   Storage::kFloat32);
}

std::optional<HeldWeights> constant_weights(const Site& site, std::string_view parameter) {
  const ValueId id = *site.call.op.input(parameter);
  if (!site.constants.holds(id)) {
    return std::nullopt;
  }
  if (const Op* expression = site.constants.expression(id)) {
    if (std::optional<HeldWeights> held = quantized(site.constants.call_of(*expression))) {
      return held;
    }
  }
  return dense_weights(site.constants.declared(id));
}

}  // namespace aneroid::twins
