#include "analysis/modules.h"

#include <algorithm>

namespace aneroid {
namespace {

bool is_made_up(std::string_view stem) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"aten_", "op_", "const_", "var_"},
      [&](std::string_view prefix) { return stem.starts_with(prefix); });
}

std::string own_module(const Function& function, const UseDef& uses, const Op& op) {
  std::string module;
  for (const Argument& argument : op.inputs) {
    for (const ValueId id : argument.values) {
      if (module.empty() && uses.is_constant(id)) {
        module = module_named_by(function[id].name);
      }
    }
  }
  return module;
}

}  // namespace

std::string module_named_by(std::string_view constant) {
  // Biases are passed over, since coremltools names the zeros that it adds after their op.
  const size_t end = constant.rfind("_weight");
  if (end == std::string_view::npos || is_made_up(constant)) {
    return "";
  }
  const std::string_view stem = constant.substr(0, end);
  return std::string(stem.starts_with("p_") || stem.starts_with("b_") ? stem.substr(2) : stem);
}

std::vector<std::string> modules_of(const Function& function, const UseDef& uses) {
  bool is_recorded = false;
  for_each_op(function.body, [&](const Op& op) { is_recorded |= !op.module.empty(); });
  std::vector<std::string> modules;
  for_each_op(function.body, [&](const Op& op) {
    if (op.is_constant() || op.index < 0) {
      return;
    }
    modules.resize(std::max<size_t>(modules.size(), op.index + 1));
    if (is_recorded) {
      modules[op.index] = op.module;
      return;
    }
    std::string module = own_module(function, uses, op);
    int last = -1;
    for_each_operand(op, [&](ValueId id) {
      const Op* producer = uses.producer(id);
      const bool is_earlier =
          producer != nullptr && producer->index >= 0 && producer->index < op.index;
      if (is_earlier && !modules[producer->index].empty()) {
        last = std::max(last, producer->index);
      }
    });
    // A layer whose weights have lost their name still is a module of its own.
    const bool is_layer = op.input("weight").has_value();
    modules[op.index] =
        module.empty() && !is_layer && last >= 0 ? modules[last] : std::move(module);
  });
  return modules;
}

}  // namespace aneroid
