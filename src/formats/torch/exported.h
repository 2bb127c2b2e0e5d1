#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/torch/size_condition.h"
#include "ir/function.h"

namespace aneroid::torch {

struct FxGraph;

/// What a node takes or gives.
struct Argument {
  enum class Kind : uint8_t { None, Name, Int, Real, Bool, Text, List, Graph, Complex };

  Kind kind = Kind::None;
  /// The name of a value, or a string. A dtype is its name in MIL.
  std::string text;
  int64_t integer = 0;
  double real = 0;
  /// Of a list, or the two parts of a complex number.
  std::vector<Argument> items;
  std::shared_ptr<const FxGraph> graph;
};

struct Node {
  /// Without its overload: "aten::add", "higher_order::cond", or "python::add" for plain numbers.
  std::string op;
  /// Those left at their default are left out.
  std::vector<std::pair<std::string, Argument>> inputs;
  /// A list's members stand here one by one.
  std::vector<Argument> outputs;
  std::optional<SourceLine> source;
  /// The path of the innermost module that made it; empty for the root.
  std::string module;
};

/// What tracing learned of a value.
struct ValueInfo {
  Type type;
  bool is_tensor = true;
  /// Whether its dtype is one that Core ML lacks, such as an 8-bit float. `type` then says fp32.
  bool has_foreign_dtype = false;
  /// If so, `type` is that of either part.
  bool is_complex = false;
  /// As in the example that was traced. A size that depends on data is kUnknown here too.
  Shape example_shape;
  std::vector<int64_t> strides;
  int64_t storage_offset = 0;
  std::vector<SizeFormula> formulas;

  /// The same memory as real numbers. Complex ones become pairs along a new last axis.
  ValueInfo as_reals() const;
};

struct FxGraph {
  std::vector<Argument> inputs;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
  std::map<std::string, ValueInfo> values;
};

/// A program of `torch.export`. Its weights are views into the archive.
struct ExportedProgram {
  /// Where an attribute lay in PyTorch's memory, which several may share.
  struct Storage {
    /// A file of the archive, or for a program in memory, an address.
    std::string name;
    bool is_address = false;
    int64_t offset = 0;
    std::vector<int64_t> strides;
  };

  struct Input {
    /// Its name in the module. Empty for one that the caller gives.
    std::string attribute;
    std::optional<Tensor> data;
    std::optional<Storage> storage;
    /// Whether it was learned, unlike a buffer or a constant.
    bool is_parameter = false;
  };

  struct Output {
    enum class Kind : uint8_t { Result, UpdatesAttribute, UpdatesInput };

    Kind kind = Kind::Result;
    /// The attribute or input that it updates.
    std::string target;
  };

  FxGraph graph;
  /// In step with the graph's.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  SizeRanges ranges;
  std::vector<SizeCondition> conditions;
  /// How Python nests the inputs and the outputs.
  std::optional<std::pair<std::string, std::string>> containers;
};

}  // namespace aneroid::torch
