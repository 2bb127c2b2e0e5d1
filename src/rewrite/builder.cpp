#include "rewrite/builder.h"

#include <algorithm>
#include <utility>

#include "ops/defaults.h"
#include "ops/verifier.h"
#include "rewrite/folding.h"
#include "rewrite/names.h"
#include "support/error.h"

namespace aneroid {
namespace {

/// Constants up to this many elements are compared by value, to be shared.
constexpr int64_t kSharedElements = 64;

std::string key_of(const Op& op) {
  std::string key = op.type;
  for (const Argument& argument : op.inputs) {
    key += ' ' + argument.name;
    for (const ValueId id : argument.values) {
      key += fmt::format(",{}", static_cast<int>(id));
    }
  }
  return key;
}

std::string key_of(const Tensor& tensor) {
  const std::string type = to_string(tensor.type());
  if (tensor.dtype() == DType::String) {
    return tensor.count() == 1 ? type + tensor.strings()[0] : "";
  }
  return tensor.count() <= kSharedElements && tensor.has_data()
             ? type + std::string(tensor.bytes().view())
             : "";
}

}  // namespace

Type Var::type() const {
  return builder_->function()[id_].type;
}
DType Var::dtype() const {
  return builder_->function()[id_].type.dtype;
}
Shape Var::shape() const {
  return builder_->function()[id_].type.shape;
}
int Var::rank() const {
  return builder_->function()[id_].type.rank();
}

std::optional<Tensor> Var::constant() const {
  const Tensor* tensor = builder_->function().constant(id_);
  return tensor != nullptr ? std::optional(*tensor) : std::nullopt;
}

Builder::Builder(Function& function) : function_(function) {
  for (const Value& value : function.values) {
    names_.insert(value.name);
  }
}

std::string Builder::unique_name(std::string_view wanted) {
  const std::string stem = legal_name(wanted);
  std::string name = stem;
  while (!names_.insert(name).second) {
    name = fmt::format("{}_{}", stem, ++suffixes_[stem]);
  }
  return name;
}

std::string Builder::name_for(std::string_view type) const {
  // Rewrites of rewrites would otherwise grow names without bound.
  constexpr size_t kLongestStem = 48;
  const std::string suffix = fmt::format("_{}", type);
  if (origin_.name.empty()) {
    return std::string(type);
  }
  const bool says_it = origin_.name.find(type) != std::string::npos;
  return says_it ? origin_.name : origin_.name.substr(0, kLongestStem) + suffix;
}

Var Builder::input(std::string_view name, Type type) {
  function_.inputs.push_back(function_.add_value({unique_name(name), std::move(type)}));
  return {*this, function_.inputs.back()};
}

Var Builder::constant(Tensor tensor) {
  const std::string key = key_of(tensor);
  if (const auto found = made_.find(key); found != made_.end()) {
    return found->second[0];
  }
  const LiteralPtr literal = make_literal(std::move(tensor));
  const Vars value = append({.type = "const"}, {literal->type}, name_for("value"), literal);
  if (!key.empty()) {
    made_.emplace(key, value);
  }
  return value[0];
}

Op Builder::assemble(std::string_view type, const std::vector<Given>& arguments) {
  Op op{.type = std::string(type)};
  for (const Given& given : arguments) {
    Argument argument{given.name};
    for (const Var value : given.constant ? Vars{constant(*given.constant)} : given.values) {
      argument.values.push_back(value.id());
    }
    if (!argument.values.empty()) {
      op.inputs.push_back(std::move(argument));
    }
  }
  for (auto& [name, value] : left_out_defaults(function_, op)) {
    op.set_input(name, constant(std::move(value)).id());
  }
  return op;
}

Vars Builder::results(std::string_view type, const std::vector<Given>& arguments) {
  Op op = assemble(type, arguments);
  const bool is_unrepeatable = has_trait(type, kRandom | kUsesState);
  const std::string key = is_unrepeatable ? "" : key_of(op);
  if (const auto found = made_.find(key); found != made_.end()) {
    return found->second;
  }
  return with_context(type, [&] {
    const Types types = infer_types(function_, op);
    std::optional<Vars> values = is_unrepeatable ? std::nullopt : folded(op, types);
    if (!values) {
      embed_constants(function_, op);
      values = append(std::move(op), types, name_for(type));
    }
    if (!key.empty()) {
      made_.emplace(key, *values);
    }
    return *values;
  });
}

std::optional<Vars> Builder::folded(const Op& op, const Types& types) {
  const std::optional<std::vector<Tensor>> tensors = fold(function_, op, types);
  if (!tensors) {
    return std::nullopt;
  }
  Vars values;
  for (const Tensor& tensor : *tensors) {
    values.push_back(constant(tensor));
  }
  return values;
}

Var Builder::named_copy(Var value, std::string_view name) {
  return append(assemble("identity", {{"x", value}}), {value.type()}, name)[0];
}

Vars Builder::append(Op op, const Types& types, std::string_view name, const LiteralPtr& literal) {
  Vars values;
  for (const Type& type : types) {
    op.outputs.push_back(function_.add_value({unique_name(name), type, literal}));
    producers_[op.outputs.back()] = ops_.size();
    values.emplace_back(*this, op.outputs.back());
  }
  set_op_name(op, types.empty() ? unique_name(name) : function_.name_of(op));
  op.index = origin_.index;
  op.source = literal ? std::nullopt : origin_.source;
  op.module = literal ? "" : origin_.module;
  op.needs_fp32 = !literal && origin_.needs_fp32;
  ops_.push_back(std::move(op));
  return values;
}

const Op* Builder::producer(Var value, std::string_view type) const {
  const auto found = producers_.find(value.id());
  return found != producers_.end() && ops_[found->second].type == type ? &ops_[found->second]
                                                                       : nullptr;
}

const Op* Builder::producer(Var value, Traits traits) const {
  const auto found = producers_.find(value.id());
  return found != producers_.end() && has_trait(ops_[found->second], traits) ? &ops_[found->second]
                                                                             : nullptr;
}

void Builder::refine(Var value, const Shape& shape) {
  Type& type = function_[value.id()].type;
  if (!compatible(type, {type.dtype, shape})) {
    fail("a value of {} was expected to have the shape {}", to_string(type), to_string(shape));
  }
  type.ranked = true;
  type.shape.resize(shape.size(), kUnknown);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    type.shape[axis] = shape[axis] == kUnknown ? type.shape[axis] : shape[axis];
  }
}

void Builder::name_sizes(Var value, std::vector<NamedSize> sizes) {
  Value& named = function_[value.id()];
  if (named.sizes.empty() && sizes.size() == named.type.shape.size()) {
    named.sizes = std::move(sizes);
  }
}

std::vector<Op> Builder::take_ops() {
  producers_ = {};
  made_ = {};
  return std::exchange(ops_, {});
}

std::vector<Given> arguments_of(Builder& builder, const Op& op) {
  std::vector<Given> arguments;
  for (const Argument& argument : op.inputs) {
    Vars values;
    for (const ValueId id : argument.values) {
      values.push_back(builder[id]);
    }
    arguments.emplace_back(argument.name, std::move(values));
  }
  for (const Attribute& attribute : op.attributes) {
    if (op.is_constant() && attribute.name != "name") {
      arguments.emplace_back(attribute.name, attribute.value->tensor);
    }
  }
  return arguments;
}

void set_argument(std::vector<Given>& arguments, Given argument) {
  const auto found = std::ranges::find(arguments, argument.name, &Given::name);
  if (found == arguments.end()) {
    arguments.push_back(std::move(argument));
  } else {
    *found = std::move(argument);
  }
}

}  // namespace aneroid
