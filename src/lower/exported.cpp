#include "lower/exported.h"

#include <algorithm>
#include <set>

#include "lower/graph.h"
#include "rewrite/rewriter.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

using Kind = torch::Argument::Kind;
using OutputKind = torch::ExportedProgram::Output::Kind;

HostValue fixed_value(const Arg& given) {
  if (given.kind == Arg::Kind::Text) {
    return {.kind = HostValue::Kind::String, .text = given.text};
  }
  if (given.kind != Arg::Kind::Scalar) {
    return {};
  }
  if (is_float(given.dtype)) {
    return {.kind = HostValue::Kind::Double, .reals = {given.real}};
  }
  return {.kind = given.dtype == DType::Bool ? HostValue::Kind::Bool : HostValue::Kind::Int,
          .integer = given.integer};
}

class ProgramLowering {
 public:
  /// `written` are the inputs, by index, that the program is known to write to.
  ProgramLowering(const torch::ExportedProgram& program, Opset opset, std::set<size_t> written)
      : program_(program),
        written_(std::move(written)),
        result_{.function = {.opset_name = std::string(name_of(opset))},
                .containers = program.containers},
        builder_(result_.function) {}

  /// Returns the inputs that the program writes to.
  std::set<size_t> run() {
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      inputs_.push_back(bind_input(i));
    }
    LoweringLog log;
    outputs_ = lower_graph(builder_, program_.graph, inputs_, log);
    require(log.failures.empty(), "{} cannot be lowered:\n  {}",
            counted(std::ssize(log.failures), "op"), join(log.failures, "\n  "));
    result_.nodes = std::move(log.nodes);
    apply_declared_updates();
    std::set<size_t> written;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].alias && inputs_[i].alias->is_written()) {
        written.insert(i);
      }
    }
    return written;
  }

  LoweredProgram finish() {
    builder_.set_origin({});
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (program_.outputs[i].kind == OutputKind::Result) {
        add_output(program_.graph.outputs[i], outputs_[i].current());
      }
    }
    size_t given = 0;
    size_t kept = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Port* port = program_.inputs[i].data ? nullptr : &result_.inputs[given++];
      if (written_.contains(i)) {
        port = port != nullptr ? port : &result_.buffers[kept++];
        port->output = returned(inputs_[i].current(), port->name + "_updated");
      }
    }
    result_.function.body.ops = builder_.take_ops();
    remove_dead_ops(result_.function);
    number_ops(result_.function);
    return std::move(result_);
  }

 private:
  Port port_for(const std::string& value, const std::string& name) const {
    require(program_.graph.values.contains(value), "the type of `{}` is not recorded", value);
    const torch::ValueInfo& info = program_.graph.values.at(value);
    Port port{.name = name,
              .host = {.kind = HostValue::Kind::Tensor},
              .example_shape = info.example_shape};
    HostTensor& tensor = port.host.tensor;
    tensor.scalar_type = scalar_type_of(info.type.dtype);
    for (int axis = 0; axis < info.type.rank(); ++axis) {
      const int64_t size = info.type.shape[axis];
      const auto range = program_.ranges.find(info.formulas[axis]);
      port.ranges.push_back(range == program_.ranges.end()
                                ? SizeRange{std::max<int64_t>(size, 0), size}
                                : range->second);
      // PyTorch sometimes writes "no bound" as nearly the largest integer.
      port.ranges.back().upper =
          port.ranges.back().upper > INT32_MAX ? size : port.ranges.back().upper;
      tensor.shape.push_back(port.ranges.back().upper);
      tensor.dim_order.push_back(static_cast<uint8_t>(axis));
    }
    if (!info.type.is_static()) {
      tensor.dynamism = HostTensor::Dynamism::Bounded;
    }
    return port;
  }

  Bound bind_input(size_t index) {
    const torch::Argument& argument = program_.graph.inputs[index];
    const torch::ExportedProgram::Input& input = program_.inputs[index];
    builder_.set_origin({input.attribute.empty() ? argument.text : input.attribute});
    if (argument.kind != Kind::Name) {
      require(!input.data, "`{}` has no name in the graph", input.attribute);
      const torch::Graph echo{.outputs = {argument}};
      LoweringLog unused;
      const Bound fixed = lower_graph(builder_, echo, {}, unused)[0];
      result_.inputs.push_back(
          {.name = fmt::format("input_{}", result_.inputs.size()), .host = fixed_value(fixed.arg)});
      return fixed;
    }
    if (input.data && !written_.contains(index)) {
      return Bound::tensor(builder_.constant(*input.data), input.data->dtype());
    }
    Port port = port_for(argument.text, input.data ? input.attribute : argument.text);
    const torch::ValueInfo& info = program_.graph.values.at(argument.text);
    require(info.is_tensor, "the input `{}` is a number that varies; pass it as a tensor",
            port.name);
    require(!input.data || input.data->type() == info.type,
            "the data of `{}` is not of its declared type", port.name);
    port.initial = input.data;
    const Var value =
        element_count(info.type.shape) == 0
            ? builder_.constant(Tensor::zeros(computing_dtype(info.type.dtype), info.type.shape))
            : new_input(port, info.type);
    (input.data ? result_.buffers : result_.inputs).push_back(std::move(port));
    return Bound::tensor(value, info.type.dtype);
  }

  Var new_input(Port& port, const Type& type) {
    port.input = static_cast<int>(result_.function.inputs.size());
    return builder_.input(port.name, {computing_dtype(type.dtype), type.shape});
  }

  /// A functional program lists its writes as outputs.
  void apply_declared_updates() {
    for (Bound& output : outputs_) {
      // Taken first, since a result may be a buffer's old value.
      output = {output.current()};
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [kind, target] = program_.outputs[i];
      for (size_t k = 0; k < inputs_.size() && kind != OutputKind::Result; ++k) {
        const std::string& name = kind == OutputKind::UpdatesInput ? program_.graph.inputs[k].text
                                                                   : program_.inputs[k].attribute;
        if (name == target && inputs_[k].alias) {
          inputs_[k].alias->write(AtenCall(builder_).tensor(outputs_[i].arg));
        }
      }
    }
  }

  int returned(const Arg& value, const std::string& name) {
    const Var result = builder_.named_copy(AtenCall(builder_).tensor(value), name);
    result_.function.body.outputs.push_back(result.id());
    return static_cast<int>(result_.function.body.outputs.size()) - 1;
  }

  void add_output(const torch::Argument& argument, const Arg& value) {
    const std::string name = fmt::format("output_{}", result_.outputs.size());
    if (!value.value) {
      result_.outputs.push_back({.name = name, .host = fixed_value(value)});
      return;
    }
    result_.outputs.push_back(port_for(argument.text, name));
    result_.outputs.back().output = returned(value, name);
  }

  const torch::ExportedProgram& program_;
  std::set<size_t> written_;
  LoweredProgram result_;
  Builder builder_;
  std::vector<Bound> inputs_;
  std::vector<Bound> outputs_;
};

}  // namespace

LoweredProgram lower_program(const torch::ExportedProgram& program, Opset opset) {
  // Which attributes are constants shows only once every view has been followed, so a program that
  // writes to any is lowered a second time.
  ProgramLowering first(program, opset, {});
  std::set<size_t> written = first.run();
  if (written.empty()) {
    return first.finish();
  }
  ProgramLowering second(program, opset, std::move(written));
  second.run();
  return second.finish();
}

}  // namespace aneroid::lower
