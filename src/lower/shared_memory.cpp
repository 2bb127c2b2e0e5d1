#include "lower/shared_memory.h"

#include <algorithm>
#include <map>

#include "ir/layout.h"
#include "support/error.h"

namespace aneroid::lower {
namespace {

using Attribute = torch::ExportedProgram::Input;

/// The elements from an attribute's first to its last.
int64_t span_of(const Attribute& attribute) {
  int64_t span = 1;
  for (int axis = 0; axis < attribute.data->rank(); ++axis) {
    span += (attribute.data->shape()[axis] - 1) * attribute.storage->strides.at(axis);
  }
  return span;
}

/// `indices` are of attributes in one storage.
void add_runs(const torch::ExportedProgram& program, std::vector<size_t> indices,
              std::vector<SharedMemory>& runs) {
  std::ranges::stable_sort(indices, {},
                           [&](size_t i) { return program.inputs[i].storage->offset; });
  for (const size_t i : indices) {
    const int64_t offset = program.inputs[i].storage->offset;
    if (i == indices[0] || offset >= runs.back().offset + runs.back().length) {
      runs.push_back({.offset = offset});
    }
    SharedMemory& run = runs.back();
    run.members.push_back(i);
    run.length = std::max(run.length, offset - run.offset + span_of(program.inputs[i]));
  }
}

}  // namespace

Tensor SharedMemory::initial(const torch::ExportedProgram& program) const {
  const Attribute& first = program.inputs[members[0]];
  Tensor memory = Tensor::zeros(first.data->dtype(), {length});
  for (const size_t i : members) {
    const Attribute& member = program.inputs[i];
    require(member.data->dtype() == memory.dtype(),
            "`{}` and `{}` share memory that is written to, but differ in dtype", first.attribute,
            member.attribute);
    scatter_strided(*member.data, member.storage->strides,
                    memory.mutable_data<uint8_t>() +
                        byte_size(memory.dtype(), member.storage->offset - offset));
  }
  return memory;
}

std::vector<SharedMemory> find_shared_memory(const torch::ExportedProgram& program) {
  std::map<std::string_view, std::vector<size_t>> by_storage;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Attribute& input = program.inputs[i];
    if (input.storage && input.data && input.data->count() > 0) {
      by_storage[input.storage->name].push_back(i);
    }
  }
  std::vector<SharedMemory> runs;
  for (const auto& [name, indices] : by_storage) {
    add_runs(program, indices, runs);
  }
  std::erase_if(runs, [](const SharedMemory& run) { return run.members.size() < 2; });
  for (SharedMemory& run : runs) {
    std::ranges::sort(run.members);
    for (const size_t i : run.members) {
      const Attribute& member = program.inputs[i];
      if (!run.whole && member.data->count() == run.length &&
          member.storage->strides == contiguous_strides(member.data->shape())) {
        run.whole = i;
      }
    }
  }
  return runs;
}

}  // namespace aneroid::lower
