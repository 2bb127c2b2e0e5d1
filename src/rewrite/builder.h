#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <utility>
#include "ir/function.h"
#include "ops/traits.h"

namespace aneroid {

class Builder;

/// A value of a function that is being built. Cheap to copy.
class Var {
 public:
  Var(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  Type type() const;
  DType dtype() const;
  Shape shape() const;
  int rank() const;
  /// The tensor that it is, if it is a plain constant.
  std::optional<Tensor> constant() const;

  bool operator==(const Var&) const = default;

 private:
  Builder* builder_;
  ValueId id_;
};

using Vars = std::vector<Var>;
using Ints = std::vector<int64_t>;

/// What an op is given for one parameter. Plain values become constants.
struct Given {
  // NOLINTBEGIN(google-explicit-constructor): these are written as {"axis", 1}.
  Given(std::string_view name, Var value) : name(name), values{value} {}
  Given(std::string_view name, Vars values) : name(name), values(std::move(values)) {}
  /// Leaves the parameter out if there is no value.
  Given(std::string_view name, std::optional<Var> value)
      : name(name), values(value ? Vars{*value} : Vars{}) {}
  Given(std::string_view name, Tensor value) : name(name), constant(std::move(value)) {}
  Given(std::string_view name, int64_t value) : Given(name, int_scalar(value)) {}
  Given(std::string_view name, int value) : Given(name, int_scalar(value)) {}
  Given(std::string_view name, bool value) : Given(name, bool_scalar(value)) {}
  Given(std::string_view name, const char* value) : Given(name, string_scalar(value)) {}
  Given(std::string_view name, std::string_view value) : Given(name, string_scalar(value)) {}
  Given(std::string_view name, const Ints& values) : Given(name, int_vector(values)) {}
  Given(std::string_view name, const std::vector<bool>& values)
      : Given(name, bool_vector(values)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
  Vars values;
  std::optional<Tensor> constant;
};

/// Makes ops for a function: typed by inference, uniquely named, and in the form that coremltools
/// writes. It folds ops on constants, large ones lazily, and never makes the same op twice.
class Builder {
 public:
  /// What the ops made from now on stand for.
  struct Origin {
    /// The start of their names.
    std::string name;
    int index = -1;
    std::optional<SourceLine> source;
    std::string module;
    bool needs_fp32 = false;
  };

  explicit Builder(Function& function);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Function& function() const { return function_; }
  Var operator[](ValueId id) { return {*this, id}; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  /// Returns what `make` does, and marks the ops that it makes as needing fp32.
  template <typename Make>
  auto in_fp32(Make make) {
    const bool before = std::exchange(origin_.needs_fp32, true);
    auto made = make();
    origin_.needs_fp32 = before;
    return made;
  }

  /// Appends an input to the function. The name is made legal and unique.
  Var input(std::string_view name, Type type);
  Var constant(Tensor tensor);
  /// A constant of rank 0.
  Var number(DType dtype, double value) { return constant(real_scalar(dtype, value)); }
  Var integer(int64_t value) { return constant(Tensor::from_ints(DType::I64, {}, {value})); }

  /// An op's results. Throws an Error that names the op if the arguments do not suit it.
  Vars results(std::string_view type, const std::vector<Given>& arguments);
  /// The first of them.
  Var op(std::string_view type, const std::vector<Given>& arguments) {
    return results(type, arguments).at(0);
  }
  /// An `identity` that is neither folded nor shared, for a result that needs a name of its own.
  Var named_copy(Var value, std::string_view name);

  /// The op that made `value`, if it is of `type` and was made since `take_ops` was last called.
  /// Good until the next op is made.
  const Op* producer(Var value, std::string_view type) const;
  const Op* producer(Var value, Traits traits) const;
  /// Fills in sizes that inference could not know.
  void refine(Var value, const Shape& shape);
  /// Says which sizes `value` has, unless that is known or they are not one for each axis.
  void name_sizes(Var value, std::vector<NamedSize> sizes);
  /// A name like `wanted` that is legal in MIL, and that no other value has or will get.
  std::string unique_name(std::string_view wanted);

  /// Hands over the ops made so far. Later ones may use their results, but do not share with them.
  std::vector<Op> take_ops();

 private:
  Op assemble(std::string_view type, const std::vector<Given>& arguments);
  std::optional<Vars> folded(const Op& op, const std::vector<Type>& types);
  Vars append(Op op, const std::vector<Type>& types, std::string_view name,
              const LiteralPtr& literal = nullptr);
  std::string name_for(std::string_view type) const;

  Function& function_;
  Origin origin_;
  std::vector<Op> ops_;
  std::unordered_map<ValueId, size_t> producers_;
  /// The results of each op so far, by its type and arguments.
  std::unordered_map<std::string, Vars> made_;
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, int> suffixes_;
};

/// The arguments of `op`, a plain op of the builder's function, to be changed and used again.
std::vector<Given> arguments_of(Builder& builder, const Op& op);

/// Gives `argument` in place of any of its name.
void set_argument(std::vector<Given>& arguments, Given argument);

}  // namespace aneroid
