#include "tasks/interface.h"

#include <algorithm>
#include <set>

#include "host/runner.h"
#include "support/text.h"

namespace aneroid {
namespace {

bool mentions(const Method& method, const Instruction& call, int index) {
  return std::ranges::any_of(call.arguments, [&](int argument) {
    return argument == index || (method.values[argument].refers_to_values() &&
                                 std::ranges::count(method.values[argument].items, index) > 0);
  });
}

/// The results of the calls that take each layer of `input` in turn; none if it has other uses.
std::vector<int> layers_of(const Method& method, int input) {
  const HostTensor& stack = method.values[input].tensor;
  if (stack.shape.size() != 5 || stack.place) {
    return {};
  }
  std::vector<int> layers;
  for (const Instruction& call : method.instructions) {
    if (!mentions(method, call, input)) {
      continue;
    }
    const bool takes_next = call.kernel_name() == "aten::select_copy.int_out" &&
                            call.arguments.size() == 5 &&
                            method.values[call.arguments[1]].integer == 0 &&
                            method.values[call.arguments[2]].integer == std::ssize(layers);
    if (!takes_next) {
      return {};
    }
    layers.push_back(call.arguments.back());
  }
  const bool is_whole =
      stack.shape[0] == std::ssize(layers) && std::ranges::count(method.outputs, input) == 0;
  return is_whole ? layers : std::vector<int>();
}

/// A flat tuple of positional arguments, as a serialised pytree.
std::string flat_container(size_t count) {
  const std::vector<std::string> leaves(count,
                                        R"({"type": null, "context": null, "children_spec": []})");
  return fmt::format(
      R"([1, {{"type": "builtins.tuple", "context": "null", "children_spec": [{{"type": "builtins.tuple", "context": "null", "children_spec": [{}]}}, )"
      R"({{"type": "builtins.dict", "context": "[]", "children_spec": []}}]}}])",
      join(leaves));
}

/// Gives back the memory that no tensor is planned in any more.
void trim_arenas(Method& method) {
  std::ranges::fill(method.arena_sizes, 0);
  for (const HostValue& value : method.values) {
    if (const auto& place = value.tensor.place; value.is_tensor() && place) {
      int64_t& size = method.arena_sizes[place->arena];
      size = std::max(size,
                      static_cast<int64_t>(align_up(place->offset + value.tensor.byte_size(), 64)));
    }
  }
}

bool expose_layers(Method& method) {
  if (std::ranges::count(method.instructions, Instruction::Kind::JumpIfFalse, &Instruction::kind) >
      0) {
    return false;
  }
  std::vector<int> inputs;
  for (const int input : method.inputs) {
    const std::vector<int> layers = layers_of(method, input);
    if (layers.empty()) {
      inputs.push_back(input);
      continue;
    }
    std::erase_if(method.instructions,
                  [&](const Instruction& call) { return mentions(method, call, input); });
    for (const int layer : layers) {
      method.values[layer].tensor.place.reset();
      inputs.push_back(layer);
    }
  }
  if (inputs == method.inputs) {
    return false;
  }
  method.inputs = inputs;
  trim_arenas(method);
  if (method.containers) {
    method.containers->first = flat_container(inputs.size());
  }
  return true;
}

std::set<std::string> kernels_of(const Model& model) {
  std::set<std::string> kernels;
  for (size_t m = 0; model.host && m < model.host->methods.size(); ++m) {
    for (const Instruction& call : model.host->methods[m].instructions) {
      kernels.insert(call.kernel_name());
    }
  }
  // Arithmetic on sizes is part of every runtime.
  std::erase_if(kernels, [](const std::string& name) {
    return name.empty() || name.starts_with("executorch_prim::") || name.starts_with("aten::sym_");
  });
  return kernels;
}

std::string listed(const std::vector<Feature>& features) {
  return join(features, ", ", [](const Feature& feature) {
    switch (feature.kind) {
      case Feature::Kind::Image:
        return fmt::format("{}: image {}", feature.name, to_string(feature.shape));
      case Feature::Kind::Array:
        // Core ML has no scalars there. It gives no shape for a size that depends on the data.
        return fmt::format("{}: {}", feature.name,
                           feature.shape.empty()
                               ? fmt::format("{} of varying shape", name_of(feature.dtype))
                               : to_string(Type{feature.dtype, feature.shape}));
      default:
        return feature.name;
    }
  });
}

}  // namespace

bool expose_cache_layers(Model& model) {
  bool is_changed = false;
  for (Method& method : model.host.value().methods) {
    is_changed |= expose_layers(method);
  }
  return is_changed;
}

std::vector<std::string> calling_convention(const Model& model) {
  std::vector<std::string> lines;
  if (!model.host) {
    const Program& program = model.programs.at(0);
    for (const Function& function : program.functions) {
      lines.push_back(fmt::format("{}({}) -> ({})", function.name,
                                  listed(function.signature.inputs),
                                  listed(function.signature.outputs)));
    }
    return lines.empty()
               ? std::vector{fmt::format("main({}) -> ({})", listed(program.signature.inputs),
                                         listed(program.signature.outputs))}
               : lines;
  }
  for (const Method& method : model.host->methods) {
    const auto show = [&](int index) {
      const std::string name = name_of_value(model, method, index);
      return (name.empty() ? "" : name + ": ") + describe(method.values[index]);
    };
    if (!method.instructions.empty()) {
      lines.push_back(fmt::format("{}({}) -> ({})", method.name, join(method.inputs, ", ", show),
                                  join(method.outputs, ", ", show)));
    }
  }
  return lines;
}

std::vector<std::string> new_kernels(const Model& before, const Model& after) {
  std::vector<std::string> added;
  std::ranges::set_difference(kernels_of(after), kernels_of(before), std::back_inserter(added));
  return added;
}

std::vector<std::string> entry_points(const Model& model) {
  std::vector<std::string> names;
  if (!model.host) {
    std::ranges::transform(model.programs.at(0).functions, std::back_inserter(names),
                           &Function::name);
    return names.empty() ? std::vector<std::string>{"main"} : names;
  }
  for (const Method& method : model.host->methods) {
    if (std::ranges::any_of(method.delegates, &Delegate::is_core_ml)) {
      names.push_back(method.name);
    }
  }
  return names;
}

}  // namespace aneroid
