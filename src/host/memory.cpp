#include "host/memory.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "ir/arenas.h"
#include "ir/layout.h"
#include "support/error.h"

namespace aneroid {
namespace {

std::shared_ptr<uint8_t> allocate_arena(int64_t size, uint8_t filler) {
  // Pages that calloc hands out cost nothing until they are touched.
  auto* memory = static_cast<uint8_t*>(std::calloc(size + 1, 1));  // NOLINT(*-no-malloc)
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  if (filler != 0) {
    std::memset(memory, filler, size);
  }
  return {memory, std::free};
}

}  // namespace

MethodMemory::MethodMemory(const Method& method, uint8_t filler)
    : values_(method.values), storage_(values_.size()) {
  for (size_t arena = 0; arena < method.arena_sizes.size(); ++arena) {
    arenas_.push_back(allocate_arena(arena == 0 ? 0 : method.arena_sizes[arena],
                                     arena == kSharedArena ? 0 : filler));
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    const HostTensor& tensor = method.values[i].tensor;
    storage_[i] = {&tensor, std::make_shared<std::optional<Tensor>>()};
    if (values_[i].is_tensor() && tensor.place && tensor.data && tensor.byte_size() > 0) {
      std::memcpy(address(tensor), tensor.data->slice(0, tensor.byte_size()).data(),
                  tensor.byte_size());
    }
    if (values_[i].is_tensor() && tensor.is_external() && !tensor.data) {
      fail("the tensor `{}` is kept in a .ptd file; pass that with --data",
           tensor.extra->name.value_or(""));
    }
  }
}

uint8_t* MethodMemory::address(const HostTensor& tensor) const {
  return tensor.place ? arenas_[tensor.place->arena].get() + tensor.place->offset : nullptr;
}

Tensor MethodMemory::read(int index) const {
  const HostValue& value = values_[index];
  if (value.kind == HostValue::Kind::Int || value.kind == HostValue::Kind::Bool) {
    return Tensor::from_ints(value.kind == HostValue::Kind::Int ? DType::I64 : DType::Bool, {},
                             {value.integer});
  }
  if (value.kind == HostValue::Kind::Double) {
    return Tensor::from_reals(DType::F64, {}, value.reals);
  }
  require(value.is_tensor(), "value {} is a {}, not a tensor or a number", index, describe(value));
  const HostTensor& tensor = value.tensor;
  if (!tensor.place && !tensor.data) {
    const std::optional<Tensor>& own = *storage_[index].own;
    require(own || tensor.byte_size() == 0, "value {} is read before it is written", index);
    return own ? *own : Tensor::zeros(tensor.dtype(), tensor.shape);
  }
  const Bytes bytes =
      tensor.place ? Bytes::borrow(address(tensor), tensor.byte_size()) : *tensor.data;
  return gather_strided(tensor.dtype(), tensor.shape,
                        strides_in_order(tensor.shape, tensor.dim_order), bytes);
}

bool MethodMemory::fits(int index, const Shape& shape) const {
  const HostTensor& declared = *storage_[index].declared;
  if (!values_[index].is_tensor()) {
    return element_count(shape) == 1;
  }
  if (declared.dynamism == HostTensor::Dynamism::Static || shape.size() != declared.shape.size()) {
    return shape == declared.shape;
  }
  return !declared.place || element_count(shape) <= element_count(declared.shape);
}

void MethodMemory::write(int index, const Tensor& value) {
  HostValue& target = values_[index];
  if (!fits(index, value.shape())) {
    fail("a value of the shape {} does not fit in {}", to_string(value.shape()),
         to_string(storage_[index].declared->shape));
  }
  if (!target.is_tensor()) {
    const auto kind = target.kind;
    require(kind == HostValue::Kind::Int || kind == HostValue::Kind::Bool ||
                kind == HostValue::Kind::Double,
            "a {} cannot be written to", describe(target));
    target.integer = value.to_ints()[0];
    target.reals = value.to_reals();
    return;
  }
  HostTensor& tensor = target.tensor;
  require(tensor.place || !tensor.data, "value {} is a constant, but is written to", index);
  tensor.shape = value.shape();
  const Tensor converted = value.as(tensor.dtype());
  if (tensor.place) {
    scatter_strided(tensor.is_contiguous() ? converted : converted.clone(),
                    strides_in_order(tensor.shape, tensor.dim_order), address(tensor));
  } else {
    *storage_[index].own = value.dtype() == tensor.dtype() ? converted.clone() : converted;
  }
}

void MethodMemory::move(int from, int to) {
  values_[to] = values_[from];
  storage_[to] = storage_[from];
}

}  // namespace aneroid
