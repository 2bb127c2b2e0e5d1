#include "runtime/twins/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/checks.h"
#include "ops/traits.h"
#include "ops/view.h"
#include "runtime/kernels/winograd.h"
#include "runtime/storage.h"
#include "support/input_files.h"

namespace aneroid::twins {
namespace {

using kernels::Storage;

// Packing saves about a tenth of a product's time. Past this, it would cost too much memory.
constexpr int64_t kMaxPackedBytes = int64_t{512} << 20;

std::optional<Storage> storage_of(DType dtype) {
  static const std::map<DType, Storage> storages = {
      {DType::F32, Storage::kFloat32}, {DType::F16, Storage::kFloat16},
      {DType::I8, Storage::kInt8},     {DType::U8, Storage::kUint8},
      {DType::U6, Storage::kUint6},    {DType::I4, Storage::kInt4},
      {DType::U4, Storage::kUint4},    {DType::U3, Storage::kUint3},
      {DType::U2, Storage::kUint2},    {DType::U1, Storage::kUint1},
  };
  const auto found = storages.find(dtype);
  return found != storages.end() ? std::optional(found->second) : std::nullopt;
}

const uint8_t* hold(HeldWeights& held, const Tensor& tensor) {
  return held.memory.emplace_back(tensor.bytes()).data();
}

/// `data` must have a dtype that the kernels read.
HeldWeights matrix_of(const Tensor& data) {
  HeldWeights held;
  const int64_t rows = data.shape()[0];
  held.weights = {hold(held, data), *storage_of(data.dtype()), rows, data.count() / rows};
  return held;
}

bool is_zero(const Tensor& tensor) {
  const Bytes bytes = tensor.bytes();
  return std::ranges::all_of(bytes.view(), [](char byte) { return byte == 0; });
}

/// Gives `held` its scales. `grid` is the number of blocks along each axis of the data.
std::optional<HeldWeights> scaled(HeldWeights held, const Shape& grid, const Tensor& scales,
                                  const Tensor* offsets) {
  const int64_t blocks = element_count(grid);
  // The blocks of a row must be runs, so only its first axis may be divided.
  if (blocks != grid[0] * grid[1]) {
    return std::nullopt;
  }
  offsets = offsets != nullptr && !is_zero(*offsets) ? offsets : nullptr;
  // fp16 holds every integer of 8 bits exactly.
  const bool are_halves =
      scales.dtype() == DType::F16 &&
      (offsets == nullptr || offsets->dtype() == DType::F16 || bits_of(offsets->dtype()) <= 8);
  const DType dtype = are_halves ? DType::F16 : DType::F32;
  const auto on_grid = [&](const Tensor& values) {
    return hold(held, ops::broadcast_to(values.as(dtype).reshaped({values.count()}), {blocks}));
  };
  kernels::Weights& weights = held.weights;
  weights.scale_storage = *storage_of(dtype);
  weights.scales = on_grid(scales);
  weights.offsets = offsets != nullptr ? on_grid(*offsets) : nullptr;
  weights.block_n = weights.n / grid[0];
  weights.block_k = weights.k / grid[1];
  return held;
}

std::optional<HeldWeights> integers_of(const Tensor& data) {
  const bool is_readable = is_integer(data.dtype()) && storage_of(data.dtype());
  return is_readable ? std::optional(matrix_of(data)) : std::nullopt;
}

std::optional<HeldWeights> affine(const OpCall& call) {
  const Tensor& data = call.tensor("quantized_data");
  const std::optional<HeldWeights> held = integers_of(data);
  Shape grid(data.rank(), 1);
  const int64_t count = std::max(call.tensor("scale").count(), call.tensor("zero_point").count());
  if (count > 1) {
    grid[ops::checked_axis(call.integer("axis"), data.rank())] = count;
  }
  return held ? scaled(*held, grid, call.tensor("scale"), &call.tensor("zero_point")) : held;
}

std::optional<HeldWeights> palettized(const OpCall& call) {
  const Tensor& lut = call.tensor("lut");
  Tensor indices = call.tensor("indices");
  int64_t palettes = 1;
  if (call.has("shape")) {
    const int bits = std::countr_zero(static_cast<uint64_t>(lut.count()));
    indices = {*dtype_named(fmt::format("uint{}", bits)), call.results[0].shape, indices.bytes()};
  } else {
    palettes = lut.shape()[0];
  }
  // Each entry must be one number, and only the rows may differ in their palette.
  if (lut.count() != palettes << bits_of(indices.dtype())) {
    return std::nullopt;
  }
  HeldWeights held = matrix_of(indices);
  const auto* values = reinterpret_cast<const float*>(hold(held, lut.as(DType::F32)));
  const bool is_finite =
      std::all_of(values, values + lut.count(), [](float value) { return std::isfinite(value); });
  held.weights.palettes = values;
  held.weights.half_palettes = lut.dtype() == DType::F16 && is_finite ? hold(held, lut) : nullptr;
  held.weights.palette_n = held.weights.n / palettes;
  return held;
}

}  // namespace

std::optional<HeldWeights> WeightCache::compressed(ValueId id) {
  const Op* expression = constants_.expression(id);
  if (expression == nullptr) {
    return std::nullopt;
  }
  const OpCall call = constants_.call_of(*expression);
  const Compression compression = compression_of(expression);
  if (compression == Compression::Affine) {
    return affine(call);
  }
  if (compression == Compression::Palette) {
    return palettized(call);
  }
  if (compression != Compression::Blockwise) {
    return std::nullopt;
  }
  const Op* inner = constants_.expression(*expression->input("data"));
  const std::optional<HeldWeights> held = compression_of(inner) == Compression::Palette
                                              ? palettized(constants_.call_of(*inner))
                                              : integers_of(call.tensor("data"));
  return held ? scaled(*held, call.shape("scale"), call.tensor("scale"),
                       call.has("offset") ? &call.tensor("offset") : nullptr)
              : held;
}

const kernels::Weights* WeightCache::matrix(ValueId id) {
  if (!constants_.holds(id)) {
    return nullptr;
  }
  if (!matrices_.contains(id)) {
    const OwnBuffers buffers;
    std::optional<HeldWeights> held = compressed(id);
    if (!held) {
      const Tensor& value = constants_.declared(id);
      const bool is_readable = value.dtype() == DType::F16 || value.dtype() == DType::F32;
      held = matrix_of(is_readable ? value : value.as(DType::F32));
    }
    matrices_[id] = std::move(*held);
  }
  return &matrices_[id].weights;
}

const kernels::PackedMatrix* WeightCache::packed(ValueId id, bool is_transposed) {
  if (const auto found = packed_.find({id, is_transposed}); found != packed_.end()) {
    return &found->second;
  }
  const kernels::Weights* b = matrix(id);
  if (b == nullptr || bits_of(b->storage) < 16 ||
      packed_bytes_ + 4 * b->n * b->k > kMaxPackedBytes) {
    return nullptr;
  }
  packed_bytes_ += 4 * b->n * b->k;
  const OwnBuffers buffers;
  const kernels::MatmulShape shape{0, is_transposed ? b->n : b->k, is_transposed ? b->k : b->n,
                                   is_transposed, b->storage};
  const auto made = packed_.try_emplace({id, is_transposed}, pool_, shape, b->data).first;
  release_if_mapped(b->data, b->n * b->k * bits_of(b->storage) / 8);
  return &made->second;
}

const kernels::Convolution* WeightCache::convolution(ValueId id, const kernels::ConvShape& shape) {
  if (!constants_.holds(id)) {
    return nullptr;
  }
  const std::tuple key(id, shape.groups, shape.is_transposed, kernels::suits_winograd(shape));
  if (!convolutions_.contains(key)) {
    const OwnBuffers buffers;
    const Tensor weights = constants_.declared(id).as(DType::F32);
    convolutions_.try_emplace(key, pool_, shape, weights.data<float>());
    release_if_mapped(weights.data<float>(), weights.count() * sizeof(float));
  }
  return &convolutions_.at(key);
}

}  // namespace aneroid::twins
