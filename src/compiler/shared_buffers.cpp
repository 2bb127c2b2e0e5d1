#include "compiler/shared_buffers.h"

#include <utility>

#include "ir/arenas.h"
#include "support/error.h"

namespace aneroid::compiler {
namespace {

int add_shared(MethodEditor& editor, const Type& type, uint64_t offset) {
  HostValue value = unplanned_tensor(type);
  value.tensor.place = {kSharedArena, offset};
  return editor.add(std::move(value));
}

int add_constant(MethodEditor& editor, const Tensor& tensor) {
  HostValue value = unplanned_tensor(tensor.type());
  value.tensor.data = tensor.bytes();
  return editor.add(std::move(value));
}

}  // namespace

SharedBuffers::SharedBuffers(const std::vector<NamedProgram>& methods) {
  struct Use {
    int methods = 0;
    const Tensor* initial = nullptr;
    /// The widest in which any method computes it.
    std::optional<DType> dtype;
  };
  std::map<std::string, Use> uses;
  for (const NamedProgram& method : methods) {
    const Function& function = method.program.function;
    for (const lower::Port& port : method.program.buffers) {
      Use& use = uses[port.identity];
      use.methods += port.input >= 0 || port.output >= 0 ? 1 : 0;
      require(use.initial == nullptr || *use.initial == port.initial,
              "the buffer `{}` starts with other values in `{}` than in an earlier method; export "
              "every method before running any, or give different buffers different names",
              port.name, method.name);
      use.initial = &port.initial.value();
      if (port.output >= 0) {
        const DType dtype = function[function.body.outputs[port.output]].type.dtype;
        use.dtype = use.dtype && bits_of(*use.dtype) > bits_of(dtype) ? use.dtype : dtype;
      }
    }
  }
  for (const auto& [identity, use] : uses) {
    if (use.methods > 1 && use.dtype) {
      const uint64_t flag = size_ + byte_size(*use.dtype, use.initial->count());
      slots_[identity] = {*use.dtype, size_, flag};
      size_ = align_up(flag + 1, kTensorAlignment);
    }
  }
}

int SharedBuffers::declare(MethodEditor& editor, const lower::Port& port, const Shape& shape) {
  const Slot& slot = slots_.at(port.identity);
  editor.method().arena_sizes.resize(kSharedArena + 1);
  editor.method().arena_sizes[kSharedArena] = static_cast<int64_t>(size_);
  const int buffer = add_shared(editor, {slot.dtype, shape}, slot.offset);
  editor.method().values[buffer].tensor.extra = HostTensor::Extra{port.name};
  if (!port.starts_as_zeros()) {
    unset_.push_back(
        {buffer, port.initial.value().as(slot.dtype).reshaped(shape), slot.flag_offset});
  }
  return buffer;
}

void SharedBuffers::add_first_values(MethodEditor& editor) {
  std::vector<Instruction> steps;
  const auto jump_unless = [&](int condition, size_t distance) {
    steps.push_back({.kind = Instruction::Kind::JumpIfFalse,
                     .arguments = {condition},
                     .target = static_cast<int>(steps.size() + distance)});
  };
  for (const Unset& unset : std::exchange(unset_, {})) {
    const Tensor truth = bool_vector({true});
    const int is_set = add_shared(editor, truth.type(), unset.flag_offset);
    // The only jump is on false, so it takes two to skip the copies on true.
    jump_unless(is_set, 2);
    jump_unless(editor.add({.kind = HostValue::Kind::Bool}), 3);
    steps.push_back(editor.copy(add_constant(editor, unset.initial), unset.buffer));
    steps.push_back(editor.copy(add_constant(editor, truth), is_set));
  }
  std::vector<Instruction>& all = editor.method().instructions;
  all.insert(all.begin(), steps.begin(), steps.end());
}

}  // namespace aneroid::compiler
