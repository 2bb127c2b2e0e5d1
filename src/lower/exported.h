#pragma once

#include <optional>
#include <set>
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
  std::vector<torch::SizeFormula> formulas;
  /// For a buffer, what `buffer_identity` gives.
  std::string identity;
  /// Which of the function's inputs it is, and which of its outputs; -1 for none. An input that the
  /// program writes to is both.
  int input = -1;
  int output = -1;

  bool starts_as_zeros() const {
    return initial.value().bytes().view().find_first_not_of('\0') == std::string_view::npos;
  }
};

/// A PyTorch program as one MIL function, in fp32 and int64 and at any rank.
struct LoweredProgram {
  Function function;
  std::vector<Port> inputs;
  /// The attributes that it writes to, and those that it reads after another method has.
  std::vector<Port> buffers;
  std::vector<Port> outputs;
  std::optional<std::pair<std::string, std::string>> containers;
  /// The range of each symbol in the inputs' sizes, and what else the export assumed of them.
  torch::SizeRanges symbols;
  std::vector<torch::SizeCondition> conditions;
  /// The value of each node of the program, by name and in order.
  std::vector<std::pair<std::string, ValueId>> nodes;
};

/// What is equal for the attributes of two programs that are one tensor in PyTorch. An archive
/// keeps no more of that than names.
std::string buffer_identity(const torch::ExportedProgram::Input& attribute);

/// `written_elsewhere` holds the identities of attributes that other methods write to. Throws an
/// Error that lists every op that cannot be lowered, each with its line of PyTorch.
LoweredProgram lower_program(const torch::ExportedProgram& program, Opset opset = Opset::Ios18,
                             const std::set<std::string>& written_elsewhere = {});

}  // namespace aneroid::lower
