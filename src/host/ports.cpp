#include "host/ports.h"

#include <algorithm>
#include <unordered_map>

namespace aneroid {
namespace {

using InnerValues = std::unordered_map<std::string_view, InnerValue>;

InnerValues values_by_name(const Function& function, const std::vector<ValueId>& ids) {
  InnerValues values;
  for (const ValueId id : ids) {
    values[function[id].name] = {&function, id};
  }
  for (const Feature& feature : function.signature.inputs) {
    if (const auto found = values.find(feature.name); found != values.end()) {
      found->second.feature = &feature;
    }
  }
  return values;
}

MethodPorts ports_of_function(const Function& function) {
  MethodPorts ports;
  const InnerValues inputs = values_by_name(function, function.inputs);
  const InnerValues outputs = values_by_name(function, function.body.outputs);
  for (const Feature& feature : function.signature.inputs) {
    MethodPorts::Input& port = ports.inputs.emplace_back();
    if (inputs.contains(feature.name)) {
      port.readers.push_back(inputs.at(feature.name));
    }
  }
  for (const Feature& feature : function.signature.outputs) {
    if (feature.kind != Feature::Kind::String) {
      ports.outputs.push_back({outputs.contains(feature.name)
                                   ? std::optional(outputs.at(feature.name))
                                   : std::nullopt});
    }
  }
  return ports;
}

/// The same for each of a method's values.
struct HostPorts {
  std::unordered_map<int, MethodPorts::Input> inputs;
  std::unordered_map<int, MethodPorts::Output> outputs;

  void add_core_ml_call(const Model& model, const Method& method, const Instruction& call) {
    const Delegate& delegate = method.delegates[call.target];
    const Function& function = model.programs[delegate.program].function(delegate.function);
    const Binding& binding = model.host->payloads[delegate.program].binding(method.name);
    if (binding.inputs.size() + binding.outputs.size() != call.arguments.size()) {
      return;
    }
    const InnerValues taken = values_by_name(function, function.inputs);
    const InnerValues given = values_by_name(function, function.body.outputs);
    auto argument = call.arguments.begin();
    for (const std::string& name : binding.inputs) {
      if (const int index = *argument++; taken.contains(name)) {
        inputs[index].readers.push_back(taken.at(name));
      }
    }
    for (const std::string& name : binding.outputs) {
      if (const int index = *argument++; given.contains(name)) {
        outputs[index] = {given.at(name)};
      }
    }
  }

  void add_other_call(const Method& method, const Instruction& call) {
    for (const int index : call.arguments) {
      inputs[index].has_other_reader = true;
      outputs.try_emplace(index, MethodPorts::Output{.kernel = call.kernel});
      if (const HostValue& value = method.values[index]; value.refers_to_values()) {
        for (const int64_t item : value.items) {
          inputs[static_cast<int>(item)].has_other_reader = true;
        }
      }
    }
  }
};

}  // namespace

MethodPorts ports_of(const Model& model, const std::string& name) {
  if (!model.host) {
    const Program& program = model.programs.at(0);
    return program.is_ml_program() ? ports_of_function(program.function(name)) : MethodPorts();
  }
  const Method& method = model.host->method(name);
  HostPorts all;
  for (const Instruction& call : method.instructions) {
    if (call.kind == Instruction::Kind::Delegate && method.delegates[call.target].is_core_ml() &&
        model.programs[method.delegates[call.target].program].is_ml_program()) {
      all.add_core_ml_call(model, method, call);
    } else {
      all.add_other_call(method, call);
    }
  }
  MethodPorts ports{.is_one_call = method.instructions.size() == 1};
  for (const int index : method.inputs) {
    ports.inputs.push_back(all.inputs[index]);
  }
  for (const int index : method.user_outputs()) {
    if (const HostValue::Kind kind = method.values[index].kind;
        kind != HostValue::Kind::None && kind != HostValue::Kind::String) {
      ports.outputs.push_back(all.outputs[index]);
    }
  }
  return ports;
}

}  // namespace aneroid
