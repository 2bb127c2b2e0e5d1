#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/signature.h"
#include "ir/tensor.h"

namespace aneroid {

/// A set of ops with their semantics, by the iOS release that brought it.
enum class Opset : uint8_t { Ios15 = 15, Ios16, Ios17, Ios18, Ios26 = 26, Future = 255 };

/// The name in a protobuf, such as "CoreML8".
std::string_view name_of(Opset opset);
/// The opset called "CoreML8" or, as in MIL text, "ios18". Any other name is Future.
Opset opset_named(std::string_view name);
/// The least specification version of a model that uses `opset`.
int specification_version(Opset opset);

/// Where a constant lies in a weight file.
struct BlobLocation {
  std::string file;
  uint64_t offset = 0;

  auto operator<=>(const BlobLocation&) const = default;
};

/// A constant in a program: a tensor, or a tuple, list or dictionary of constants.
struct Literal {
  Type type;
  Tensor tensor;
  /// A tuple's or list's members; a dictionary's keys and values, alternating.
  std::vector<Literal> items;
  /// Where it was read from, if from a weight file. Constants that shared a blob still do when
  /// they are written.
  std::optional<BlobLocation> blob;
  /// The protobuf message as it was read, so that it is written back the same; else empty.
  Bytes encoded;

  /// Compares types and values, not where they are stored.
  bool operator==(const Literal& other) const;
};

using LiteralPtr = std::shared_ptr<const Literal>;

LiteralPtr make_literal(Tensor tensor);

struct Attribute {
  std::string name;
  LiteralPtr value;
};

/// The attribute called `name`, or null.
const Literal* find_attribute(const std::vector<Attribute>& attributes, std::string_view name);

/// An index into Function::values. Rewrites only append values, so an id stays good.
enum class ValueId : int32_t {};

/// A size that changes from run to run. Two of one name are equal in every run.
struct NamedSize {
  /// As PyTorch writes it, such as "s0" or "2*s0 + 1". Empty for a size that is fixed or unnamed.
  std::string name;
  SizeRange range;
};

/// A function's or block's input, an op's output, or a constant written in place of an argument.
struct Value {
  /// Empty for a constant written in place.
  std::string name;
  Type type;
  /// Set for a constant written in place, and for the output of a `const`, whose `val` this is.
  LiteralPtr literal;
  /// The protobuf message of its name and type, kept only if that says more than `type` can.
  std::string encoded;
  /// By axis, or empty. Only a program that came from PyTorch has these.
  std::vector<NamedSize> sizes;
};

/// What an op is given for one parameter: one value, or several if it is variadic.
struct Argument {
  std::string name;
  std::vector<ValueId> values;
  std::string unknown_fields;
};

/// The line of PyTorch code that an op came from.
struct SourceLine {
  std::string file;
  int line = 0;
};

struct Block;

/// One MIL operation.
struct Op {
  std::string type;
  std::vector<Argument> inputs;
  std::vector<ValueId> outputs;
  std::vector<Block> blocks;
  std::vector<Attribute> attributes;
  /// Its place in the function as read, constants included, as Xcode numbers it. An op made by a
  /// rewrite has the index of the op that it replaces.
  int index = -1;
  std::optional<SourceLine> source;
  /// The path of the PyTorch module that it came from, such as "layers.0.attention", if known.
  std::string module;
  /// Whether its lowering knows that fp16 would ruin it. Only the compiler sets and reads this.
  bool needs_fp32 = false;
  std::string unknown_fields;

  /// Everything given for `parameter`; empty if it is left out.
  const std::vector<ValueId>& arguments(std::string_view parameter) const;
  /// The first value given for `parameter`, if any.
  std::optional<ValueId> input(std::string_view parameter) const;
  /// Gives `parameter` one value, in place of any that it had.
  void set_input(std::string_view parameter, ValueId value);
  /// Whether it decodes a compressed weight, in a way that Aneroid knows or not.
  bool is_decoder() const { return type.starts_with("constexpr_"); }
  /// Whether its value is fixed at compile time, so that it takes no time on a device.
  bool is_constant() const { return type == "const" || is_decoder(); }
};

/// Ops in order. A nested block reads the values of the blocks around it directly.
struct Block {
  std::vector<ValueId> inputs;
  std::vector<Op> ops;
  std::vector<ValueId> outputs;
  std::vector<Attribute> attributes;
  std::string unknown_fields;
};

/// A MIL function in SSA form, with the description that an app sees.
struct Function {
  std::string name = "main";
  /// As the file spells it, so that an opset newer than Aneroid survives.
  std::string opset_name = "CoreML8";
  std::vector<Value> values;
  /// Tensors and states.
  std::vector<ValueId> inputs;
  Block body;
  Signature signature;
  std::vector<Attribute> attributes;
  /// Includes the bodies for other opsets, if the file has any.
  std::string unknown_fields;

  Opset opset() const { return opset_named(opset_name); }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }
  /// Appends a value, which invalidates references to the others.
  ValueId add_value(Value value);
  /// The tensor that `id` is, if it is a plain constant; else null. Its data may be missing.
  const Tensor* constant(ValueId id) const;
  /// The plain constant that `op` has for `parameter`, as an input or an attribute; else null.
  const Tensor* constant(const Op& op, std::string_view parameter) const;
  /// The name of the op's first output, or its type if it has none.
  const std::string& name_of(const Op& op) const;
};

/// Visits every op of `block` in order, each before the ops nested in it.
void for_each_op(const Block& block, const std::function<void(const Op&)>& visit);
void for_each_op(Block& block, const std::function<void(Op&)>& visit);

/// Visits every value that `op` reads, including what its nested blocks read and return.
void for_each_operand(const Op& op, const std::function<void(ValueId)>& visit);

/// Sets each op's index to its place in the function.
void number_ops(Function& function);

/// Who makes and who reads each value. Holds pointers, so any rewrite of the function outdates it.
class UseDef {
 public:
  explicit UseDef(const Function& function);

  /// The op that makes `id`; null for an input or a constant written in place.
  const Op* producer(ValueId id) const { return entries_[static_cast<size_t>(id)].producer; }
  /// The same, but null unless the op is of `type`.
  const Op* producer(ValueId id, std::string_view type) const;
  /// The ops that take `id` as an argument, at any depth, in order and once each.
  const std::vector<const Op*>& users(ValueId id) const {
    return entries_[static_cast<size_t>(id)].users;
  }
  /// Whether the function or any block returns `id`.
  bool is_returned(ValueId id) const { return entries_[static_cast<size_t>(id)].is_returned; }
  /// Whether `id` is fixed at compile time: a constant, or the result of a `constexpr_*`.
  bool is_constant(ValueId id) const { return entries_[static_cast<size_t>(id)].is_constant; }

 private:
  struct Entry {
    const Op* producer = nullptr;
    std::vector<const Op*> users;
    bool is_returned = false;
    bool is_constant = false;
  };

  void add(const Block& block);

  std::vector<Entry> entries_;
};

}  // namespace aneroid
