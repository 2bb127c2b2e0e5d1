#include "ir/function.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace aneroid {
namespace {

struct OpsetInfo {
  Opset opset;
  std::string_view name;
  std::string_view text_name;
  int specification_version;
};

constexpr std::array<OpsetInfo, 5> kOpsets = {{
    {Opset::Ios15, "CoreML5", "ios15", 6},
    {Opset::Ios16, "CoreML6", "ios16", 7},
    {Opset::Ios17, "CoreML7", "ios17", 8},
    {Opset::Ios18, "CoreML8", "ios18", 9},
    {Opset::Ios26, "CoreML9", "ios26", 10},
}};

/// An opset newer than Aneroid is taken to be like the newest that it knows.
const OpsetInfo& info_of(Opset opset) {
  const auto* found = std::ranges::find(kOpsets, opset, &OpsetInfo::opset);
  return found == kOpsets.end() ? kOpsets.back() : *found;
}

template <typename AnyBlock, typename Visit>
void visit_ops(AnyBlock& block, const Visit& visit) {
  for (auto& op : block.ops) {
    visit(op);
    for (auto& nested : op.blocks) {
      visit_ops(nested, visit);
    }
  }
}

}  // namespace

std::string_view name_of(Opset opset) {
  return info_of(opset).name;
}

Opset opset_named(std::string_view name) {
  for (const OpsetInfo& info : kOpsets) {
    if (name == info.name || name == info.text_name) {
      return info.opset;
    }
  }
  return Opset::Future;
}

int specification_version(Opset opset) {
  return info_of(opset).specification_version;
}

bool Literal::operator==(const Literal& other) const {
  return type == other.type && items == other.items && tensor == other.tensor;
}

LiteralPtr make_literal(Tensor tensor) {
  Type type = tensor.type();
  return std::make_shared<const Literal>(Literal{std::move(type), std::move(tensor)});
}

const Literal* find_attribute(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : found->value.get();
}

const std::vector<ValueId>& Op::arguments(std::string_view parameter) const {
  static const std::vector<ValueId> none;
  const auto found = std::ranges::find(inputs, parameter, &Argument::name);
  return found == inputs.end() ? none : found->values;
}

std::optional<ValueId> Op::input(std::string_view parameter) const {
  const std::vector<ValueId>& given = arguments(parameter);
  return given.empty() ? std::nullopt : std::optional(given.front());
}

void Op::set_input(std::string_view parameter, ValueId value) {
  const auto found = std::ranges::find(inputs, parameter, &Argument::name);
  if (found == inputs.end()) {
    inputs.push_back({std::string(parameter), {value}});
  } else {
    found->values = {value};
  }
}

ValueId Function::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

const Tensor* Function::constant(ValueId id) const {
  const Literal* literal = (*this)[id].literal.get();
  return literal != nullptr && literal->type.is_tensor() ? &literal->tensor : nullptr;
}

const Tensor* Function::constant(const Op& op, std::string_view parameter) const {
  if (const auto id = op.input(parameter)) {
    return constant(*id);
  }
  const Literal* literal = find_attribute(op.attributes, parameter);
  return literal != nullptr && literal->type.is_tensor() ? &literal->tensor : nullptr;
}

const std::string& Function::name_of(const Op& op) const {
  return op.outputs.empty() ? op.type : (*this)[op.outputs.front()].name;
}

void for_each_op(const Block& block, const std::function<void(const Op&)>& visit) {
  visit_ops(block, visit);
}

void for_each_op(Block& block, const std::function<void(Op&)>& visit) {
  visit_ops(block, visit);
}

void for_each_operand(const Op& op, const std::function<void(ValueId)>& visit) {
  for (const Argument& argument : op.inputs) {
    for (const ValueId id : argument.values) {
      visit(id);
    }
  }
  for (const Block& block : op.blocks) {
    for (const Op& nested : block.ops) {
      for_each_operand(nested, visit);
    }
    for (const ValueId id : block.outputs) {
      visit(id);
    }
  }
}

void number_ops(Function& function) {
  int next = 0;
  for_each_op(function.body, [&](Op& op) { op.index = next++; });
}

UseDef::UseDef(const Function& function) : entries_(function.values.size()) {
  for (size_t i = 0; i < entries_.size(); ++i) {
    entries_[i].is_constant = function.values[i].literal != nullptr;
  }
  add(function.body);
}

const Op* UseDef::producer(ValueId id, std::string_view type) const {
  const Op* op = producer(id);
  return op != nullptr && op->type == type ? op : nullptr;
}

void UseDef::add(const Block& block) {
  const auto entry = [&](ValueId id) -> Entry& { return entries_[static_cast<size_t>(id)]; };
  for (const Op& op : block.ops) {
    for (const Argument& argument : op.inputs) {
      for (const ValueId id : argument.values) {
        if (entry(id).users.empty() || entry(id).users.back() != &op) {
          entry(id).users.push_back(&op);
        }
      }
    }
    for (const Block& nested : op.blocks) {
      add(nested);
    }
    for (const ValueId id : op.outputs) {
      entry(id).producer = &op;
      entry(id).is_constant = op.is_constant();
    }
  }
  for (const ValueId id : block.outputs) {
    entry(id).is_returned = true;
  }
}

}  // namespace aneroid
