#include "compiler/assemble.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/graph.h"
#include "compiler/shared_buffers.h"
#include "compiler/stepping.h"
#include "formats/executorch/payload.h"
#include "host/editor.h"
#include "ir/core_ml_facts.h"
#include "support/error.h"

namespace aneroid::compiler {
namespace {

using lower::LoweredProgram;
using lower::Port;
using Dynamism = HostTensor::Dynamism;

/// Each output's shape at the largest inputs, for the sizes that PyTorch gives no good bound on.
std::vector<Shape> output_bounds(const LoweredProgram& program) {
  Function largest = program.function;
  std::unordered_map<std::string_view, Feature*> features;
  for (Feature& feature : largest.signature.inputs) {
    features[feature.name] = &feature;
  }
  for (const Port& port : program.inputs) {
    if (port.input >= 0 && port.host.tensor.dynamism != Dynamism::Static &&
        is_static(port.host.tensor.shape)) {
      features.at(largest[largest.inputs[port.input]].name)->shape = port.host.tensor.shape;
    }
  }
  const Graph graph(largest);
  // A size that depends on data counts elements of some tensor.
  double most = 1;
  for (size_t id = 0; id < largest.values.size(); ++id) {
    most = std::max(most, graph.uses.is_constant(static_cast<ValueId>(id))
                              ? 0
                              : graph.elements(static_cast<ValueId>(id)));
  }
  std::vector<Shape> bounds;
  for (const ValueId id : largest.body.outputs) {
    bounds.push_back(graph.is_data_dependent(id) ? largest[id].type.shape : graph.shape(id));
    std::ranges::replace(bounds.back(), kUnknown, static_cast<int64_t>(most));
  }
  return bounds;
}

HostValue unplanned_like(const HostTensor& other, const Shape& shape) {
  HostValue value = unplanned_tensor({other.dtype(), shape});
  value.tensor.dynamism = other.dynamism;
  return value;
}

/// Makes the method that calls one function.
class MethodAssembly {
 public:
  MethodAssembly(Host& host, const NamedProgram& named, SharedBuffers& shared, bool is_source)
      : shared_(shared),
        program_(named.program),
        stepping_(named.stepping),
        function_(program_.function),
        is_source_(is_source),
        editor_(host, static_cast<int>(host.methods.size()) - 1) {}

  Binding run() {
    Method& method = editor_.method();
    method.containers = program_.containers;
    method.arena_sizes = {0, 0};
    bounds_ = is_source_ ? std::vector<Shape>() : output_bounds(program_);
    for (const Port& port : program_.inputs) {
      method.inputs.push_back(declare(port));
      if (port.host.is_tensor()) {
        method.values[method.inputs.back()].tensor.dim_order = port.host.tensor.dim_order;
      }
      pass(port, method.inputs.back());
    }
    std::ranges::for_each(program_.buffers, [&](const Port& port) { keep(port); });
    // As ExecuTorch does, the inputs that were written to come before the results.
    for (const std::vector<Port>* ports : {&program_.inputs, &program_.outputs}) {
      for (const Port& port : *ports) {
        const int index = ports == &program_.outputs || port.output >= 0 ? receive(port) : -1;
        if (ports == &program_.outputs || (index >= 0 && program_.containers)) {
          method.outputs.push_back(index);
        }
      }
    }
    return call();
  }

 private:
  int declare(const Port& port) {
    HostValue value = port.host;
    if (!value.is_tensor()) {
      return editor_.add(value);
    }
    Shape& shape = value.tensor.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_source_ || (shape[axis] == kUnknown && port.input >= 0)) {
        shape[axis] = port.example_shape[axis] == kUnknown ? 1 : port.example_shape[axis];
      } else if (port.input < 0 && port.output >= 0 && !port.formulas[axis].fixed() &&
                 shape.size() <= kMaxCoreMlRank) {
        // PyTorch's bound on a size that depends on data can be too low, as after a broadcast.
        shape[axis] = std::max(shape[axis], bounds_.at(port.output).at(axis));
      } else if (shape[axis] == kUnknown) {
        shape[axis] = 0;
      }
    }
    value.tensor.extra = HostTensor::Extra{port.name};
    // Without bounds, the host only serves to run the program here, and plans nothing that varies.
    const bool is_fixed = value.tensor.dynamism == Dynamism::Static;
    if (!is_fixed && (is_source_ || !is_bounded())) {
      return editor_.add(value);
    }
    const int index = editor_.add_tensor(value.tensor.type(), value.tensor.dynamism);
    editor_.method().values[index].tensor.extra = is_source_ ? value.tensor.extra : std::nullopt;
    return index;
  }

  bool is_bounded() const {
    return std::ranges::all_of(program_.inputs,
                               [](const Port& port) { return is_static(port.host.tensor.shape); });
  }

  bool is_refused(DType dtype) const {
    return !is_source_ && (dtype == DType::I8 || dtype == DType::BF16 || dtype == DType::U16 ||
                           dtype == DType::U32 || dtype == DType::U64);
  }

  bool is_folded(int index, const Type& type) const {
    return editor_.tensor(index).shape.size() > std::max<size_t>(type.shape.size(), 1);
  }

  /// The tensor at `index` as the delegate is to see it, if its rank was folded.
  int folded(int index, const Type& type) {
    return is_folded(index, type) ? editor_.add_alias(index, type.shape) : index;
  }

  void pass(const Port& port, int index) {
    if (port.input < 0) {
      return;
    }
    const Type& type = function_[function_.inputs[port.input]].type;
    if (const HostTensor given = editor_.tensor(index); is_refused(given.dtype())) {
      const int converted = editor_.add_tensor({type.dtype, given.shape}, given.dynamism);
      editor_.method().values[converted].tensor.dim_order = given.dim_order;
      before_.push_back(editor_.convert(index, converted));
      index = converted;
    }
    inputs_[port.input] = folded(index, type);
  }

  int receive(const Port& port) {
    const int index = declare(port);
    if (port.output < 0) {
      return index;
    }
    const Type& type = function_[function_.body.outputs[port.output]].type;
    int target = index;
    if (const HostTensor wanted = editor_.tensor(index); is_refused(wanted.dtype())) {
      target = editor_.add_tensor({type.dtype, wanted.shape}, wanted.dynamism);
      after_.push_back(editor_.convert(target, index));
    }
    outputs_[port.output] = is_folded(target, type) && !type.is_static()
                                ? unfolded_into(target, port, type)
                                : folded(target, type);
    return index;
  }

  /// A tensor for the delegate's result, which the host then gives the rank of `target`. Its size
  /// varies, so unlike a fixed one it cannot just lie in the same memory.
  int unfolded_into(int target, const Port& port, const Type& type) {
    const HostTensor whole = editor_.tensor(target);
    Shape bound = type.shape;
    const auto open = std::ranges::find(bound, kUnknown);
    *open = 1;
    *open = element_count(whole.shape) / std::max<int64_t>(element_count(bound), 1);
    const int result = whole.place ? editor_.add_tensor({whole.dtype(), bound}, whole.dynamism)
                                   : editor_.add(unplanned_like(whole, bound));
    const auto varying =
        std::ranges::find_if(port.formulas, [](const auto& one) { return !one.fixed(); });
    after_.insert(
        after_.begin(),
        editor_.reshape(result, target, static_cast<int>(varying - port.formulas.begin())));
    return result;
  }

  void keep(const Port& port) {
    if (port.input < 0 && port.output < 0) {
      return;
    }
    const Type& type = function_[port.output >= 0 ? function_.body.outputs[port.output]
                                                  : function_.inputs[port.input]]
                           .type;
    const int buffer =
        shared_.holds(port)
            ? shared_.declare(editor_, port, type.shape)
            : editor_.add_buffer(port.initial.value().as(type.dtype).reshaped(type.shape),
                                 port.name);
    if (port.input >= 0) {
      inputs_[port.input] = buffer;
    }
    if (port.output >= 0) {
      outputs_[port.output] = editor_.add_tensor(editor_.tensor(buffer).type());
      after_.push_back(editor_.copy(outputs_[port.output], buffer));
    }
  }

  Binding call() {
    Binding binding;
    Instruction instruction{.kind = Instruction::Kind::Delegate};
    for (const auto& [input, index] : inputs_) {
      binding.inputs.push_back(function_[function_.inputs[input]].name);
      instruction.arguments.push_back(index);
    }
    for (const auto& [output, index] : outputs_) {
      binding.outputs.push_back(function_[function_.body.outputs[output]].name);
      instruction.arguments.push_back(index);
    }
    editor_.method().instructions = {instruction};
    editor_.surround(0, before_, after_);
    add_stepping(editor_, stepping_);
    shared_.add_first_values(editor_);
    return binding;
  }

  SharedBuffers& shared_;
  const LoweredProgram& program_;
  const Stepping& stepping_;
  const Function& function_;
  bool is_source_;
  MethodEditor editor_;
  std::vector<Shape> bounds_;
  /// The host's value for each of the function's inputs and outputs.
  std::map<int, int> inputs_;
  std::map<int, int> outputs_;
  std::vector<Instruction> before_;
  std::vector<Instruction> after_;
};

Model assemble(std::vector<NamedProgram> methods, const std::string& format,
               const std::string& units, bool may_join) {
  Model model{.format = format, .host = Host()};
  const auto calls_core_ml = [](const NamedProgram& method) {
    return !method.program.function.body.outputs.empty();
  };
  const bool shares = may_join && std::ranges::count_if(methods, calls_core_ml) > 1 &&
                      methods[0].program.function.opset() >= Opset::Ios18;
  SharedBuffers buffers(methods);
  for (NamedProgram& named : methods) {
    Function& function = named.program.function;
    if (format == "pte" && !calls_core_ml(named)) {
      // Its results are empty or fixed, so there is nothing for Core ML to do.
      model.host->methods.push_back({.name = named.name});
      MethodAssembly(*model.host, named, buffers, false).run();
      model.host->methods.back().instructions.clear();
      continue;
    }
    if (!shares || model.programs.empty()) {
      model.programs.push_back({.specification_version = specification_version(function.opset()),
                                .default_function = shares ? named.name : ""});
      model.host->payloads.push_back({.shared_key = shares ? "coreml" : ""});
    }
    function.name = shares ? named.name : "main";
    const Delegate delegate{std::string(executorch::kCoreMlBackend),
                            {{"compute_units", units}},
                            static_cast<int>(model.programs.size()) - 1,
                            shares ? named.name : ""};
    model.host->methods.push_back({.name = named.name, .delegates = {delegate}});
    model.host->payloads.back().bindings[shares ? named.name : ""] =
        MethodAssembly(*model.host, named, buffers, format == "pt2").run();
    model.programs.back().functions.push_back(std::move(function));
  }
  return model;
}

}  // namespace

Model assemble_source(std::vector<NamedProgram> methods) {
  for (NamedProgram& named : methods) {
    Function& function = named.program.function;
    for (const ValueId id : function.inputs) {
      function.signature.inputs.push_back(describe(function[id].name, function[id].type));
    }
    for (const ValueId id : function.body.outputs) {
      function.signature.outputs.push_back(describe(function[id].name, function[id].type));
    }
  }
  return assemble(std::move(methods), "pt2", "cpu_only", false);
}

Model source_model(std::shared_ptr<const torch::ExportedProgram> program, const std::string& path,
                   const Stepping& stepping) {
  Model model = with_context(path, [&] {
    return assemble_source({{"forward", lower::lower_program(*program), stepping}});
  });
  model.path = path;
  model.source = std::move(program);
  return model;
}

Model assemble_pte(std::vector<NamedProgram> methods, const std::string& units, bool may_join) {
  return assemble(std::move(methods), "pte", units, may_join);
}

void add_host(Model& model) {
  const Program& program = model.programs.at(0);
  Host& host = model.host.emplace();
  host.payloads.emplace_back();
  for (const Function& function : program.functions) {
    const Graph graph(function);
    host.methods.push_back(
        {.name = function.name,
         .delegates = {{std::string(executorch::kCoreMlBackend), {}, 0, function.name}},
         .arena_sizes = {0, 0}});
    Method& method = host.methods.back();
    MethodEditor editor(host, static_cast<int>(host.methods.size()) - 1);
    Binding& binding = host.payloads[0].bindings[function.name];
    const auto add = [&](ValueId id, std::vector<int>& ports, std::vector<std::string>& names) {
      const Type& type = function[id].type;
      if (type.kind != Type::Kind::State) {
        require(type.is_tensor() && type.dtype != DType::String, "`{}` is not an array of numbers",
                function[id].name);
        HostValue value = unplanned_tensor({type.dtype, graph.shape(id)});
        value.tensor.dynamism = type.is_static() ? Dynamism::Static : Dynamism::Unbounded;
        ports.push_back(editor.add(value));
        names.push_back(function[id].name);
      }
    };
    std::ranges::for_each(function.inputs,
                          [&](ValueId id) { add(id, method.inputs, binding.inputs); });
    std::ranges::for_each(function.body.outputs,
                          [&](ValueId id) { add(id, method.outputs, binding.outputs); });
    method.instructions = {{.kind = Instruction::Kind::Delegate, .arguments = method.inputs}};
    std::ranges::copy(method.outputs, std::back_inserter(method.instructions[0].arguments));
  }
}

}  // namespace aneroid::compiler
