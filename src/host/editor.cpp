#include "host/editor.h"

#include <algorithm>

#include "support/error.h"

namespace aneroid {
namespace {

Instruction kernel(const char* name, const char* overload, std::vector<int> arguments, int out) {
  arguments.insert(arguments.end(), {out, out});
  return {.arguments = std::move(arguments), .kernel = name, .overload = overload};
}

}  // namespace

int MethodEditor::add(HostValue value) {
  method_.values.push_back(std::move(value));
  return static_cast<int>(method_.values.size()) - 1;
}

int MethodEditor::add_tensor(const Type& type, HostTensor::Dynamism dynamism) {
  // An app may give all methods the same arenas, so this goes past the end of each of theirs.
  uint64_t end = 0;
  for (const Method& other : host_.methods) {
    end = std::max<uint64_t>(end, other.arena_sizes.size() > 1 ? other.arena_sizes[1] : 0);
  }
  HostValue value = unplanned_tensor(type);
  value.tensor.dynamism = dynamism;
  value.tensor.place = {1, align_up(end, kTensorAlignment)};
  method_.arena_sizes.resize(std::max<size_t>(method_.arena_sizes.size(), 2));
  method_.arena_sizes[1] = static_cast<int64_t>(
      align_up(value.tensor.place->offset + value.tensor.byte_size(), kTensorAlignment));
  return add(std::move(value));
}

int MethodEditor::add_buffer(const Tensor& initial, const std::string& name) {
  const int index = add_tensor(initial.type());
  method_.values[index].tensor.data = initial.bytes();
  method_.values[index].tensor.extra = HostTensor::Extra{name};
  return index;
}

int MethodEditor::add_alias(int whole, const Shape& shape, int64_t first) {
  const HostTensor base = tensor(whole);
  ANEROID_ASSERT(base.place && base.is_contiguous() &&
                 first + element_count(shape) <= element_count(base.shape));
  HostValue value = unplanned_tensor({base.dtype(), shape});
  value.tensor.place = {base.place->arena, base.place->offset + byte_size(base.dtype(), first)};
  return add(std::move(value));
}

Instruction MethodEditor::copy(int source, int out) {
  return {.arguments = {out, source, add_false(), out}, .kernel = "aten::copy_"};
}

Instruction MethodEditor::convert(int source, int out) {
  return kernel("aten::_to_copy", "out", {source, add_false(), add({})}, out);
}

Instruction MethodEditor::reshape(int source, int out, int open_axis) {
  HostValue sizes{.kind = HostValue::Kind::IntList};
  for (const int64_t size : tensor(out).shape) {
    sizes.items.push_back(add_int(std::ssize(sizes.items) == open_axis ? -1 : size));
  }
  return kernel("aten::view_copy", "out", {source, add(sizes)}, out);
}

Instruction MethodEditor::select(int source, int64_t index, int out) {
  return kernel("aten::select_copy", "int_out", {source, add_int(0), add_int(index)}, out);
}

Instruction MethodEditor::concatenate(const std::vector<int>& pieces, int64_t axis, int out) {
  return kernel(
      "aten::cat", "out",
      {add({.kind = HostValue::Kind::TensorList, .items = {pieces.begin(), pieces.end()}}),
       add_int(axis)},
      out);
}

Instruction MethodEditor::pad_end(int source, int count, int64_t value, int out) {
  const int amounts = add({.kind = HostValue::Kind::IntList, .items = {add_int(0), count}});
  return kernel("aten::constant_pad_nd", "out", {source, amounts, add_int(value)}, out);
}

Instruction MethodEditor::take_first(int source, int64_t axis, int count, int out) {
  return kernel("aten::slice_copy", "Tensor_out",
                {source, add_int(axis), add_int(0), count, add_int(1)}, out);
}

Instruction MethodEditor::put_rows(int out, int64_t axis, int slots, int rows) {
  HostValue indices{.kind = HostValue::Kind::OptionalTensorList};
  indices.items.assign(axis, -1);
  indices.items.push_back(slots);
  return {.arguments = {out, add(indices), rows, add_false(), out}, .kernel = "aten::index_put_"};
}

Instruction MethodEditor::size(int source, int64_t axis, int out) {
  return {.arguments = {source, add_int(axis), out}, .kernel = "aten::sym_size", .overload = "int"};
}

Instruction MethodEditor::subtract(int from, int amount, int out) {
  return {.arguments = {from, amount, out}, .kernel = "executorch_prim::sub", .overload = "Scalar"};
}

void MethodEditor::surround(int index, const std::vector<Instruction>& before,
                            const std::vector<Instruction>& after) {
  std::vector<Instruction>& all = method_.instructions;
  for (Instruction& instruction : all) {
    if (instruction.kind == Instruction::Kind::JumpIfFalse && instruction.target > index) {
      instruction.target += static_cast<int>(before.size() + after.size());
    }
  }
  all.insert(all.begin() + index + 1, after.begin(), after.end());
  all.insert(all.begin() + index, before.begin(), before.end());
}

}  // namespace aneroid
