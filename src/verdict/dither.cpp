#include "verdict/dither.h"

#include <random>

namespace aneroid {
namespace {

Bytes dithered_bytes(const Tensor& tensor, uint32_t seed) {
  Tensor copy = tensor.clone();
  std::minstd_rand engine(seed);
  for (uint16_t& bits : std::span(copy.mutable_data<uint16_t>(), copy.count())) {
    // Numbers as short as 0, 1 and 0.75 were most likely exact.
    const bool is_exact = (bits & 0x1FU) == 0 || (bits & 0x7FFFU) >= 0x7BFFU;
    bits = is_exact ? bits : (engine() & 0x100U) != 0 ? bits + 1 : bits - 1;
  }
  return copy.bytes();
}

}  // namespace

Model dithered(const Model& model, uint32_t seed) {
  Model copy = model;
  std::mt19937 seeds(seed);
  for (const FunctionSite& site : function_sites(copy)) {
    for (Value& value : edit_function(copy, site).values) {
      if (value.literal && value.type.is_tensor() && value.type.dtype == DType::F16) {
        const Tensor& tensor = value.literal->tensor;
        value.literal = make_literal(Tensor::deferred(
            DType::F16, tensor.shape(), [tensor, own = static_cast<uint32_t>(seeds())] {
              return dithered_bytes(tensor, own);
            }));
      }
    }
  }
  return copy;
}

}  // namespace aneroid
