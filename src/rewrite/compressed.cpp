#include "rewrite/compressed.h"

#include <algorithm>

namespace aneroid::expr {
namespace {

/// The form from before iOS 18: whole bytes, scaled along at most one axis.
std::optional<Var> affine_weight(Builder& builder, const Tensor& data, const Tensor& scale,
                                 const std::optional<Tensor>& offset) {
  const auto largest = std::ranges::max_element(scale.shape());
  const int64_t axis = largest - scale.shape().begin();
  if (data.rank() == 0 || *largest != scale.count() ||
      (scale.count() != 1 && scale.count() != data.shape()[axis])) {
    return std::nullopt;
  }
  const DType dtype = is_signed_integer(data.dtype()) ? DType::I8 : DType::U8;
  const Shape shape = scale.count() == 1 ? Shape() : Shape{scale.count()};
  return builder.op(
      decoder_for(Compression::Affine),
      {{"quantized_data", data.lazily_as(dtype)},
       {"scale", scale.reshaped(shape)},
       {"axis", axis},
       {"zero_point", offset ? offset->as(dtype).reshaped(shape) : Tensor::zeros(dtype, shape)}});
}

}  // namespace

std::optional<Var> scaled_weight(Builder& builder, const Tensor& data, const Tensor& scale,
                                 const std::optional<Tensor>& offset) {
  if (builder.function().opset() < Opset::Ios18) {
    const bool can =
        builder.function().opset() >= Opset::Ios16 && (!offset || is_integer(offset->dtype()));
    return can ? affine_weight(builder, data, scale, offset) : std::nullopt;
  }
  std::vector<Given> arguments = {{"data", data}, {"scale", scale}};
  if (offset) {
    arguments.emplace_back("offset", *offset);
  }
  return builder.op(decoder_for(Compression::Blockwise), arguments);
}

std::optional<Var> palette_weight(Builder& builder, const Tensor& indices, const Tensor& table) {
  if (builder.function().opset() < Opset::Ios18) {
    return std::nullopt;
  }
  return builder.op(decoder_for(Compression::Palette), {{"indices", indices}, {"lut", table}});
}

std::optional<DType> index_dtype(int64_t bits) {
  for (const DType dtype : {DType::U1, DType::U2, DType::U3, DType::U4, DType::U6, DType::U8}) {
    if (bits_of(dtype) == bits) {
      return dtype;
    }
  }
  return std::nullopt;
}

}  // namespace aneroid::expr
