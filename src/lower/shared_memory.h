#pragma once

#include <optional>
#include <vector>

#include "formats/torch/exported.h"

namespace aneroid::lower {

/// Attributes of a module that lie over the same memory, so that a write to one shows in others.
struct SharedMemory {
  /// Indices of the program's inputs, ascending.
  std::vector<size_t> members;
  /// The member that is all of that memory, in order, if one is.
  std::optional<size_t> whole;
  /// Where the memory starts in its storage, and its length, in elements.
  int64_t offset = 0;
  int64_t length = 0;

  /// The memory's first value, as a vector. Throws an Error if the members differ in dtype.
  Tensor initial(const torch::ExportedProgram& program) const;
};

/// Every run of memory that two or more attributes lie in.
std::vector<SharedMemory> find_shared_memory(const torch::ExportedProgram& program);

}  // namespace aneroid::lower
