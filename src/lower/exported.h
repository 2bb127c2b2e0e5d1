#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/torch/exported.h"
#include "ir/host.h"

namespace aneroid::lower {

/// Something that a program's caller passes, keeps or receives.
struct Port {
  std::string name;
  /// As PyTorch has it: a tensor, with the largest sizes that it may take, or a fixed number.
  HostValue host;
  /// A buffer's first value.
  std::optional<Tensor> initial;
  /// For a tensor of flexible shape: what each size may be, and what it was in the example.
  std::vector<SizeRange> ranges;
  Shape example_shape;
  /// Which of the function's inputs it is, and which of its outputs; -1 for none. An input that the
  /// program writes to is both.
  int input = -1;
  int output = -1;
};

/// A PyTorch program as one MIL function, in fp32 and int64 and at any rank.
struct LoweredProgram {
  Function function;
  std::vector<Port> inputs;
  /// The attributes that it writes to.
  std::vector<Port> buffers;
  std::vector<Port> outputs;
  std::optional<std::pair<std::string, std::string>> containers;
  /// The value of each node of the program, by name and in order.
  std::vector<std::pair<std::string, ValueId>> nodes;
};

/// Throws an Error that lists every op that cannot be lowered, each with its line of PyTorch.
LoweredProgram lower_program(const torch::ExportedProgram& program, Opset opset = Opset::Ios18);

}  // namespace aneroid::lower
