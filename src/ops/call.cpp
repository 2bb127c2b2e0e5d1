#include "ops/call.h"

#include <algorithm>

namespace aneroid {
namespace {

Operand operand_of(std::string_view parameter, const Type& type, const Literal* literal) {
  const bool is_tensor = literal != nullptr && literal->type.is_tensor();
  return {parameter, type, is_tensor ? &literal->tensor : nullptr, nullptr, literal};
}

const Tensor& single(const OpCall& call, std::string_view parameter) {
  const Tensor& value = call.tensor(parameter);
  require(value.count() == 1, "`{}` must be one value, but has {}", parameter, value.count());
  return value;
}

}  // namespace

OpCall::OpCall(const Function& function, const Op& op) : op(op), opset(function.opset()) {
  for (const Argument& argument : op.inputs) {
    for (const ValueId id : argument.values) {
      operands.push_back(operand_of(argument.name, function[id].type, function[id].literal.get()));
    }
  }
  // A reader moves a `const`'s value to its output.
  if (op.type == "const" && op.outputs.size() == 1 && function[op.outputs[0]].literal) {
    const Literal* value = function[op.outputs[0]].literal.get();
    operands.push_back(operand_of("val", value->type, value));
    return;
  }
  // Before iOS 18, the parameters of a constexpr op are attributes.
  if (op.is_constant()) {
    for (const auto& [name, value] : op.attributes) {
      if (name != "name") {
        operands.push_back(operand_of(name, value->type, value.get()));
      }
    }
  }
}

int OpCall::count(std::string_view parameter) const {
  return std::ranges::count(operands, parameter, &Operand::parameter);
}

const Operand& OpCall::operand(std::string_view parameter, int index) const {
  // The values of one parameter lie side by side.
  const auto first = std::ranges::find(operands, parameter, &Operand::parameter);
  require(index < operands.end() - first && first[index].parameter == parameter,
          "the parameter `{}` is missing", parameter);
  return first[index];
}

const Type& OpCall::type(std::string_view parameter, int index) const {
  return operand(parameter, index).type;
}

const Shape& OpCall::shape(std::string_view parameter, int index) const {
  const Type& given = type(parameter, index);
  if (!given.ranked) {
    throw NotKnown(fmt::format("the rank of `{}` is not known", parameter));
  }
  return given.shape;
}

bool OpCall::is_known(std::string_view parameter, int index) const {
  const Tensor* value = has(parameter) ? operand(parameter, index).tensor : nullptr;
  return value != nullptr && value->has_data();
}

const Tensor& OpCall::tensor(std::string_view parameter, int index) const {
  const Tensor* value = operand(parameter, index).tensor;
  if (value == nullptr || !value->has_data()) {
    throw NotKnown(fmt::format("the value of `{}` is not known", parameter));
  }
  return *value;
}

int64_t OpCall::integer(std::string_view parameter, std::optional<int64_t> fallback) const {
  return fallback && !has(parameter) ? *fallback : single(*this, parameter).to_ints().front();
}

double OpCall::real(std::string_view parameter, std::optional<double> fallback) const {
  return fallback && !has(parameter) ? *fallback : single(*this, parameter).to_reals().front();
}

bool OpCall::flag(std::string_view parameter, bool fallback) const {
  return integer(parameter, fallback ? 1 : 0) != 0;
}

std::string OpCall::text(std::string_view parameter, const char* fallback) const {
  return fallback != nullptr && !has(parameter) ? fallback
                                                : single(*this, parameter).strings().front();
}

std::vector<int64_t> OpCall::integers(std::string_view parameter) const {
  return tensor(parameter).to_ints();
}

std::vector<int64_t> OpCall::integers(std::string_view parameter,
                                      std::vector<int64_t> fallback) const {
  return has(parameter) ? integers(parameter) : std::move(fallback);
}

}  // namespace aneroid
