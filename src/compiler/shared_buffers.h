#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/assemble.h"
#include "host/editor.h"

namespace aneroid::compiler {

/// The buffers that several methods use. As under ExecuTorch's `share_mutable_buffers`, each has
/// one place in the second arena of every method, which the app makes one piece of memory.
class SharedBuffers {
 public:
  SharedBuffers() = default;
  /// Throws an Error if two methods give one buffer different first values.
  explicit SharedBuffers(const std::vector<NamedProgram>& methods);

  bool holds(const lower::Port& port) const { return slots_.contains(port.identity); }
  /// Gives the method a tensor of `shape` at the buffer's place, and returns its index.
  int declare(MethodEditor& editor, const lower::Port& port, const Shape& shape);
  /// Has the method first set those of its buffers that do not start as zeros, unless another
  /// method has. ExecuTorch would set a first value at each method's load, which comes at its first
  /// call, and so would wipe what the others had stored.
  void add_first_values(MethodEditor& editor);

 private:
  struct Slot {
    DType dtype = DType::F32;
    uint64_t offset = 0;
    /// Where a boolean says that the first value has been set.
    uint64_t flag_offset = 0;
  };

  struct Unset {
    int buffer = 0;
    Tensor initial;
    uint64_t flag_offset = 0;
  };

  std::map<std::string, Slot> slots_;
  uint64_t size_ = 0;
  /// Of the method that is being assembled.
  std::vector<Unset> unset_;
};

}  // namespace aneroid::compiler
