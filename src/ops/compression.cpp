// Compressed weights, and the quantisation of activations. Inference reads no bulk data.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

/// Checks that a tensor of `shape` divides into the blocks of `grid`.
void check_grid(const Shape& shape, const Shape& grid, std::string_view parameter) {
  require(grid.size() == shape.size(), "`{}` covers {} axes, but the data has {}", parameter,
          grid.size(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    exact_quotient(shape[axis], grid[axis], "a size of the data");
  }
}

/// Calls `visit(begin, end, block)` for each run of elements that lies in one block of `grid`.
template <typename Visit>
void for_each_block_run(const Shape& shape, const Shape& grid, Visit visit) {
  const int64_t count = element_count(shape);
  const int64_t run = shape.empty() ? 1 : shape.back() / grid.back();
  Shape runs = shape;
  if (!runs.empty()) {
    runs.back() = grid.back();
  }
  std::vector<int64_t> place(shape.size());
  for (int64_t begin = 0; begin < count; begin += run, advance(place, runs)) {
    int64_t block = 0;
    for (size_t axis = 0; axis < runs.size(); ++axis) {
      block = block * grid[axis] + place[axis] / (runs[axis] / grid[axis]);
    }
    visit(begin, begin + run, block);
  }
}

/// scale * (data - offset), with one scale and offset for each block of the scales' shape.
Tensor shift_and_scale(const Tensor& data, const Tensor& scale, const Tensor* offset) {
  const Reals scales(scale);
  const Reals offsets = offset != nullptr ? Reals(*offset) : Reals(scale.shape());
  // Weights are large, and an fp32 holds each of their values exactly.
  Tensor y = data.as(DType::F32);
  y = y.is_writable() ? y : y.clone();
  auto* values = y.mutable_data<float>();
  for_each_block_run(data.shape(), scale.shape(), [&](int64_t begin, int64_t end, int64_t block) {
    for (int64_t i = begin; i < end; ++i) {
      values[i] = static_cast<float>(scales[block] * (values[i] - offsets[block]));
    }
  });
  return y;
}

const Tensor* optional_tensor(const OpCall& call, std::string_view parameter) {
  return call.has(parameter) ? &call.tensor(parameter) : nullptr;
}

/// The grid of an op whose `scale` and `zero_point` are scalars, or vectors along `axis`.
Shape axis_grid(const OpCall& call, const Shape& shape) {
  Shape grid(shape.size(), 1);
  for (const std::string_view parameter : {"scale", "zero_point"}) {
    if (call.has(parameter) && element_count(shape_of_rank(call, parameter, 0, 1)) != 1) {
      const int axis = checked_axis(call.integer("axis"), static_cast<int>(shape.size()));
      check_shape(call, parameter, {shape[axis]});
      grid[axis] = shape[axis];
    }
  }
  return grid;
}

Tensor on_grid(const OpCall& call, std::string_view parameter, const Shape& grid) {
  if (!call.has(parameter)) {
    return Tensor::zeros(DType::F32, grid);
  }
  const Tensor& given = call.tensor(parameter);
  return given.count() == 1 ? broadcast_to(given.reshaped({}), grid) : given.reshaped(grid);
}

std::string_view quantized_name(const OpCall& call) {
  return call.op.type == "dequantize" ? "input" : "quantized_data";
}

Types infer_dequantize(const OpCall& call) {
  const Shape& shape = call.shape(quantized_name(call));
  axis_grid(call, shape);
  return {Type{call.type("scale").dtype, shape}};
}

Results evaluate_dequantize(const OpCall& call) {
  const Tensor& data = call.tensor(quantized_name(call));
  const Shape grid = axis_grid(call, data.shape());
  const Tensor offset = on_grid(call, "zero_point", grid);
  return {shift_and_scale(data, on_grid(call, "scale", grid), &offset)};
}

Types infer_quantize(const OpCall& call) {
  const DType dtype = dtype_in(call, "output_dtype");
  require(is_integer(dtype) && bits_of(dtype) <= 32, "cannot quantise to {}", name_of(dtype));
  axis_grid(call, call.shape("input"));
  return {Type{dtype, call.shape("input")}};
}

Results evaluate_quantize(const OpCall& call) {
  const Reals x(call.tensor("input"));
  const Shape grid = axis_grid(call, x.shape());
  const Reals scale(on_grid(call, "scale", grid));
  const Reals offset(on_grid(call, "zero_point", grid));
  const DType dtype = call.results[0].dtype;
  const double levels = std::ldexp(1, bits_of(dtype));
  const double lowest = is_signed_integer(dtype) ? -levels / 2 : 0;
  Reals y(x.shape());
  for_each_block_run(x.shape(), grid, [&](int64_t begin, int64_t end, int64_t block) {
    for (int64_t i = begin; i < end; ++i) {
      const double steps = std::nearbyint(static_cast<float>(x[i] / scale[block]));
      y[i] = std::clamp(steps + offset[block], lowest, lowest + levels - 1);
    }
  });
  return {y.tensor()};
}

void check_blockwise(const OpCall& call, const Shape& shape) {
  check_grid(shape, call.shape("scale"), "scale");
  check_shape(call, "offset", call.shape("scale"));
}

Types infer_blockwise(const OpCall& call) {
  check_blockwise(call, call.shape("data"));
  return {Type{call.type("scale").dtype, call.shape("data")}};
}

Results evaluate_blockwise(const OpCall& call) {
  return {
      shift_and_scale(call.tensor("data"), call.tensor("scale"), optional_tensor(call, "offset"))};
}

Types infer_constexpr_cast(const OpCall& call) {
  return {Type{dtype_in(call, "output_dtype"), call.shape("source_val")}};
}

Results evaluate_constexpr_cast(const OpCall& call) {
  return {call.tensor("source_val")};
}

/// Before iOS 18, elements of under 8 bits come as a vector of bytes and a `shape`.
Shape packed_shape(const OpCall& call, std::string_view parameter, DType dtype) {
  const Shape shape = sizes_in(call, "shape");
  require(call.type(parameter).dtype == DType::U8, "`{}` must be uint8", parameter);
  check_shape(call, parameter,
              {is_static(shape) ? byte_size(dtype, element_count(shape)) : kUnknown});
  return shape;
}

Tensor unpacked(const OpCall& call, std::string_view parameter, DType dtype) {
  return call.has("shape") ? Tensor(dtype, call.results[0].shape, call.tensor(parameter).bytes())
                           : call.tensor(parameter);
}

DType index_dtype(int64_t entries) {
  if (entries == kUnknown) {
    throw NotKnown("the size of the palette is not known");
  }
  const auto dtype =
      dtype_named(fmt::format("uint{}", std::countr_zero(static_cast<uint64_t>(entries))));
  require(
      std::has_single_bit(static_cast<uint64_t>(entries)) && entries <= 256 && dtype.has_value(),
      "a palette cannot have {} entries", entries);
  return *dtype;
}

int vector_axis(const OpCall& call, const Shape& indices) {
  return checked_axis(call.integer("vector_axis"), static_cast<int>(indices.size()));
}

/// The shape that `indices` expand to through `lut`, which is [blocks..., entries, vector size].
Shape palette_shape(const OpCall& call, Shape indices, DType dtype) {
  const int rank = static_cast<int>(indices.size());
  const Shape& lut = shape_of_rank(call, "lut", rank + 2, rank + 2);
  check_grid(indices, part(lut, 0, rank), "lut");
  require(index_dtype(lut[rank]) == dtype, "a palette of {} entries cannot take {} indices",
          lut[rank], name_of(dtype));
  if (lut.back() == kUnknown) {
    throw NotKnown("the size of the palette's vectors is not known");
  }
  if (lut.back() != 1) {
    int64_t& size = indices[vector_axis(call, indices)];
    size = times(size, lut.back());
  }
  return indices;
}

Types infer_lut_to_dense(const OpCall& call) {
  return {Type{call.type("lut").dtype,
               call.has("shape")
                   ? packed_shape(call, "indices", index_dtype(shape_of_rank(call, "lut", 1, 1)[0]))
                   : palette_shape(call, call.shape("indices"), call.type("indices").dtype)}};
}

/// Moves the last axis of `vectors` into `vector_axis`.
Tensor merge_vectors(const OpCall& call, const Tensor& vectors) {
  Shape shape = part(vectors.shape(), 0, vectors.rank() - 1);
  if (vectors.shape().back() == 1) {
    return vectors.reshaped(shape);
  }
  const int axis = vector_axis(call, shape);
  std::vector<int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  order.insert(order.begin() + axis + 1, std::ssize(shape));
  shape[axis] *= vectors.shape().back();
  return transposed(vectors, order).reshaped(shape);
}

Tensor look_up(const OpCall& call, const Tensor& indices, const Tensor& palettes) {
  const Tensor lut = addressable(palettes);
  const Bytes table = lut.bytes();
  const Bytes codes = indices.as(DType::U8).bytes();
  const int64_t entries = lut.shape().end()[-2];
  const int64_t width = lut.shape().back() * bits_of(lut.dtype()) / 8;
  Tensor y = Tensor::allocate(lut.dtype(), joined(indices.shape(), {lut.shape().back()}));
  auto* out = y.mutable_data<uint8_t>();
  for_each_block_run(indices.shape(), part(lut.shape(), 0, indices.rank()),
                     [&](int64_t begin, int64_t end, int64_t block) {
                       for (int64_t i = begin; i < end; ++i) {
                         std::memcpy(out + i * width,
                                     table.data() + (block * entries + codes.data()[i]) * width,
                                     width);
                       }
                     });
  return merge_vectors(call, y);
}

Results evaluate_lut_to_dense(const OpCall& call) {
  const Tensor& lut = call.tensor("lut");
  if (!call.has("shape")) {
    return {look_up(call, call.tensor("indices"), lut)};
  }
  const Tensor indices = unpacked(call, "indices", index_dtype(lut.count()));
  return {look_up(call, indices, lut.reshaped(joined(Shape(indices.rank(), 1), {lut.count(), 1})))};
}

/// Copies between a dense tensor and the list of its elements where `mask` is set.
Tensor convert_sparsity(const Tensor& mask, const Tensor& given, const Shape& shape,
                        bool to_dense) {
  const Tensor source = addressable(given);
  const Bytes bytes = source.bytes();
  const Bytes is_set = mask.as(DType::Bool).bytes();
  const int64_t set = std::count_if(is_set.data(), is_set.data() + is_set.size(),
                                    [](uint8_t bit) { return bit != 0; });
  same_size(set, to_dense ? source.count() : element_count(shape),
            "the numbers of set bits and of non-zero values");
  const int64_t width = bits_of(source.dtype()) / 8;
  Tensor y = Tensor::zeros(source.dtype(), shape);
  auto* out = y.mutable_data<uint8_t>();
  for (int64_t dense = 0, sparse = 0; dense < mask.count(); ++dense) {
    if (is_set.data()[dense] != 0) {
      std::memcpy(out + (to_dense ? dense : sparse) * width,
                  bytes.data() + (to_dense ? sparse : dense) * width, width);
      ++sparse;
    }
  }
  return y;
}

Tensor densified(const Tensor& mask, const Tensor& values) {
  return convert_sparsity(mask, values, mask.shape(), true);
}

Types infer_sparse_to_dense(const OpCall& call) {
  shape_of_rank(call, "nonzero_data", 1, 1);
  return {Type{call.type("nonzero_data").dtype,
               call.has("shape") ? packed_shape(call, "mask", DType::U1) : call.shape("mask")}};
}

Results evaluate_sparse_to_dense(const OpCall& call) {
  return {densified(unpacked(call, "mask", DType::U1), call.tensor("nonzero_data"))};
}

Types infer_lut_to_sparse(const OpCall& call) {
  const int64_t count = shape_of_rank(call, "indices_nonzero_data", 1, 1)[0];
  const Shape shape =
      palette_shape(call, call.shape("indices_mask"), call.type("indices_nonzero_data").dtype);
  return {Type{call.type("indices_mask").dtype, shape},
          Type{call.type("lut").dtype, {times(count, call.shape("lut").back())}}};
}

Results evaluate_lut_to_sparse(const OpCall& call) {
  const Tensor& given = call.tensor("indices_mask");
  const Tensor dense =
      look_up(call, densified(given, call.tensor("indices_nonzero_data")), call.tensor("lut"));
  const Tensor mask =
      merge_vectors(call, broadcast_to(given.reshaped(joined(given.shape(), {1})),
                                       joined(given.shape(), {call.shape("lut").back()})));
  return {mask, convert_sparsity(mask, dense, call.results[1].shape, false)};
}

Types infer_sparse_blockwise(const OpCall& call) {
  check_blockwise(call, call.shape("data_mask"));
  return {call.type("data_mask"),
          Type{call.type("scale").dtype, shape_of_rank(call, "nonzero_data", 1, 1)}};
}

Results evaluate_sparse_blockwise(const OpCall& call) {
  const Tensor& mask = call.tensor("data_mask");
  const Tensor dense = shift_and_scale(densified(mask, call.tensor("nonzero_data")),
                                       call.tensor("scale"), optional_tensor(call, "offset"));
  return {mask, convert_sparsity(mask, dense, call.results[1].shape, false)};
}

}  // namespace

Family compression_ops() {
  return {
      {"constexpr_affine_dequantize", Opset::Ios16, "quantized_data zero_point scale axis",
       infer_dequantize, evaluate_dequantize, nullptr, kQuantized, Compression::Affine},
      {"constexpr_blockwise_shift_scale", Opset::Ios18, "data scale offset?", infer_blockwise,
       evaluate_blockwise, nullptr, kQuantized, Compression::Blockwise},
      {"constexpr_cast", Opset::Ios16, "source_val output_dtype", infer_constexpr_cast,
       evaluate_constexpr_cast, nullptr, 0, Compression::Cast},
      {"constexpr_lut_to_dense", Opset::Ios16, "indices lut shape? vector_axis?@18",
       infer_lut_to_dense, evaluate_lut_to_dense, nullptr, kQuantized, Compression::Palette},
      {"constexpr_lut_to_sparse", Opset::Ios18,
       "indices_mask indices_nonzero_data lut vector_axis?", infer_lut_to_sparse,
       evaluate_lut_to_sparse, nullptr, 0, Compression::SparsePalette},
      {"constexpr_sparse_blockwise_shift_scale", Opset::Ios18,
       "data_mask nonzero_data scale offset?", infer_sparse_blockwise, evaluate_sparse_blockwise,
       nullptr, 0, Compression::SparseBlockwise},
      {"constexpr_sparse_to_dense", Opset::Ios16, "nonzero_data mask shape?", infer_sparse_to_dense,
       evaluate_sparse_to_dense, nullptr, 0, Compression::Sparse},
      {"dequantize", Opset::Ios17, "input zero_point?! scale! axis?!", infer_dequantize,
       evaluate_dequantize},
      {"quantize", Opset::Ios17, "input zero_point?! scale! axis?! output_dtype!", infer_quantize,
       evaluate_quantize},
  };
}

}  // namespace aneroid::ops
