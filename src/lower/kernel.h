#pragma once

#include <vector>

#include "ir/function.h"
#include "ir/host.h"

namespace aneroid::lower {

/// One call of an ExecuTorch kernel as a MIL function, for the shapes and numbers that it has now.
struct LoweredKernel {
  Function function;
  /// Indices of the method's values: the tensors that the function takes, and where its results go.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// Whether Aneroid has a lowering by the kernel's name.
bool knows_kernel(const Instruction& instruction);

/// `values` are the method's as they are now, each tensor with its current shape.
LoweredKernel lower_kernel(const Instruction& instruction, const std::vector<HostValue>& values);

/// The values that a kernel call writes to, a list's members one by one.
std::vector<int> kernel_outputs(const Instruction& instruction,
                                const std::vector<HostValue>& values);

}  // namespace aneroid::lower
