#include "ir/host_checks.h"

#include <algorithm>

#include "support/error.h"

namespace aneroid {
namespace {

void check_index(const Method& method, int64_t index) {
  require(index >= 0 && index < std::ssize(method.values), "it refers to value {}, but has only {}",
          index, method.values.size());
}

void check_place(const Method& method, const HostTensor& tensor, const HostTensor::Place& place) {
  require(place.arena > 0 && place.arena < method.arena_sizes.size(),
          "a tensor is planned in arena {}, which it lacks", place.arena);
  const uint64_t room = method.arena_sizes[place.arena];
  const uint64_t size = tensor.byte_size();
  require(place.offset <= room && size <= room - place.offset,
          "a tensor of {} bytes is planned at offset {} of an arena of {} bytes", size,
          place.offset, room);
}

void check_value(const Method& method, const HostValue& value) {
  if (value.is_tensor() && value.tensor.place) {
    check_place(method, value.tensor, *value.tensor.place);
  }
  if (!value.refers_to_values()) {
    return;
  }
  for (const int64_t item : value.items) {
    if (item != -1 || value.kind != HostValue::Kind::OptionalTensorList) {
      check_index(method, item);
    }
  }
}

void check_instruction(const Method& method, const Instruction& instruction) {
  for (const int index : instruction.arguments) {
    check_index(method, index);
  }
  const int target = instruction.target;
  if (instruction.kind == Instruction::Kind::Delegate) {
    require(target >= 0 && target < std::ssize(method.delegates),
            "it calls delegate {}, which it lacks", target);
  } else if (instruction.kind == Instruction::Kind::JumpIfFalse) {
    require(target >= 0 && target <= std::ssize(method.instructions),
            "it jumps to instruction {}, which it lacks", target);
  }
}

}  // namespace

void check_layout(const HostTensor& tensor) {
  require(tensor.shape.size() <= kMaxRank, "a tensor has more than {} axes", kMaxRank);
  require(std::ranges::all_of(tensor.shape, [](int64_t size) { return size >= 0; }),
          "a tensor has a negative size");
  element_count(tensor.shape);
  std::vector<uint8_t> axes = tensor.dim_order;
  std::ranges::sort(axes);
  const bool is_permutation =
      axes.empty() || (axes.size() == tensor.shape.size() && axes.back() == axes.size() - 1 &&
                       std::ranges::adjacent_find(axes) == axes.end());
  require(is_permutation, "a tensor's dim order does not list each of its axes once");
}

void check_method(const Method& method) {
  require(std::ranges::all_of(method.arena_sizes, [](int64_t size) { return size >= 0; }),
          "an arena has a negative size");
  for (const auto* indices : {&method.inputs, &method.outputs}) {
    for (const int index : *indices) {
      check_index(method, index);
    }
  }
  for (const HostValue& value : method.values) {
    check_value(method, value);
  }
  for (const Instruction& instruction : method.instructions) {
    check_instruction(method, instruction);
  }
}

}  // namespace aneroid
