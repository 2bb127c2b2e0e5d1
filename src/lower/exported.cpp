#include "lower/exported.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "formats/torch/result_names.h"
#include "ir/layout.h"
#include "lower/graph.h"
#include "lower/host_tensor.h"
#include "lower/real_parts.h"
#include "lower/shared_memory.h"
#include "rewrite/names.h"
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

/// ExecuTorch copies an input's bytes as they lie, and an app passes what its example was.
std::vector<uint8_t> dim_order_of(const torch::ValueInfo& info) {
  std::vector<uint8_t> order(info.type.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if ((order.size() != 4 && order.size() != 5) || !is_static(info.example_shape) ||
      is_row_major(info)) {
    return order;
  }
  std::vector<uint8_t> channels_last = order;
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  const std::vector<int64_t> strides = strides_in_order(info.example_shape, channels_last);
  const bool matches = std::ranges::all_of(order, [&](uint8_t axis) {
    return info.example_shape[axis] == 1 || info.strides[axis] == strides[axis];
  });
  return matches ? channels_last : order;
}

class ProgramLowering {
 public:
  /// `changing` are the inputs, by index, that this program or another is known to write to.
  ProgramLowering(const torch::ExportedProgram& program, Opset opset, std::set<size_t> changing)
      : program_(program),
        log_{SizeNames(program)},
        changing_(std::move(changing)),
        result_{.function = {.opset_name = std::string(name_of(opset))},
                .containers = program.containers},
        builder_(result_.function) {}

  /// Returns the inputs that the program writes to.
  std::set<size_t> run() {
    bind_inputs();
    outputs_ = lower_graph(builder_, program_.graph, inputs_, log_);
    require(log_.failures.empty(),
            "{} cannot be lowered:\n  {}\nIn Python, aneroid.compile also tries PyTorch's own "
            "decompositions, and aneroid.executorch.Partitioner leaves such ops to ExecuTorch's "
            "kernels. Or end the module before them",
            counted(std::ssize(log_.failures), "op"), join(log_.failures, "\n  "));
    result_.nodes = std::move(log_.nodes);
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
    keys_ = torch::result_names(program_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (program_.outputs[i].kind == OutputKind::Result) {
        add_output(program_.graph.outputs[i], outputs_[i].current());
      }
    }
    for (const Port& port : result_.inputs) {
      for (const torch::SizeFormula& formula : port.formulas) {
        for (const std::string& symbol : formula.symbols()) {
          result_.symbols[symbol] = log_.sizes.range_of(symbol);
        }
      }
    }
    result_.conditions = program_.conditions;
    add_updates(result_.inputs, given_);
    add_updates(result_.buffers, kept_);
    result_.function.body.ops = builder_.take_ops();
    remove_dead_ops(result_.function);
    number_ops(result_.function);
    return std::move(result_);
  }

 private:
  void add_updates(std::vector<Port>& ports, const std::vector<Bound>& values) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (values[i].alias && values[i].alias->is_written()) {
        ports[i].output = returned(values[i].current(), ports[i].name + "_updated");
      }
    }
  }

  Port port_for(const std::string& value, const std::string& name) {
    require(program_.graph.values.contains(value), "the type of `{}` is not recorded", value);
    const torch::ValueInfo& info = program_.graph.values.at(value);
    Port port{.name = name, .example_shape = info.example_shape, .formulas = info.formulas};
    const std::vector<NamedSize> sizes = log_.sizes.of(info);
    Shape largest;
    for (int axis = 0; axis < info.type.rank(); ++axis) {
      const int64_t size = info.type.shape[axis];
      port.ranges.push_back(size == kUnknown ? sizes[axis].range : SizeRange{size, size});
      largest.push_back(port.ranges.back().upper);
    }
    port.host = unplanned_tensor({info.type.dtype, largest});
    if (!info.type.is_static()) {
      port.host.tensor.dynamism = HostTensor::Dynamism::Bounded;
    }
    return port;
  }

  void bind_inputs() {
    std::map<size_t, Bound> views;
    for (const SharedMemory& memory : find_shared_memory(program_)) {
      if (std::ranges::any_of(memory.members, [&](size_t i) { return changing_.contains(i); })) {
        bind_shared(memory, views);
      }
    }
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      if (views.contains(i)) {
        inputs_.push_back(views.at(i));
      } else if (program_.inputs[i].data) {
        inputs_.push_back(bind_attribute(i));
      } else {
        inputs_.push_back(given_.emplace_back(bind_given(i)));
      }
    }
  }

  /// Makes one buffer of `memory`, and each attribute in it a view of that.
  void bind_shared(const SharedMemory& memory, std::map<size_t, Bound>& views) {
    torch::ExportedProgram::Input root = program_.inputs[memory.whole.value_or(memory.members[0])];
    root.data =
        memory.initial(program_).reshaped(memory.whole ? root.data->shape() : Shape{memory.length});
    const Bound whole = bind_buffer(root);
    const AtenOp& strided = *find_aten_op("aten::as_strided").op;
    const auto listed = [](const Ints& values) {
      std::vector<Arg> items;
      std::ranges::transform(values, std::back_inserter(items), Arg::of_int);
      return Arg::of_list(std::move(items));
    };
    for (const size_t i : memory.members) {
      const torch::ExportedProgram::Input& member = program_.inputs[i];
      AtenCall call(builder_);
      call.arguments = {{"self", whole.current()},
                        {"size", listed(member.data->shape())},
                        {"stride", listed(member.storage->strides)},
                        {"storage_offset", Arg::of_int(member.storage->offset - memory.offset)}};
      call.results = {member.data->type()};
      const Var value = lower_call(strided, call).at(0);
      views[i] = i == memory.whole
                     ? whole
                     : Bound{Arg::of_tensor(value, member.data->dtype()),
                             std::make_shared<Alias>(value, whole.alias, strided, call, 0)};
    }
  }

  Bound bind_attribute(size_t index) {
    const torch::Argument& argument = program_.graph.inputs[index];
    const torch::ExportedProgram::Input& input = program_.inputs[index];
    require(argument.kind == Kind::Name, "`{}` has no name in the graph", input.attribute);
    if (!changing_.contains(index)) {
      builder_.set_origin({input.attribute});
      return Bound::tensor(builder_.constant(*input.data), input.data->dtype());
    }
    const auto info = program_.graph.values.find(argument.text);
    require(info != program_.graph.values.end() && input.data->type() == info->second.type,
            "the data of `{}` is not of its declared type", input.attribute);
    return bind_buffer(input);
  }

  Bound bind_buffer(const torch::ExportedProgram::Input& attribute) {
    const Type type = attribute.data->type();
    Port& port = result_.buffers.emplace_back(Port{.name = attribute.attribute,
                                                   .host = unplanned_tensor(type),
                                                   .initial = attribute.data,
                                                   .example_shape = type.shape,
                                                   .identity = buffer_identity(attribute)});
    return kept_.emplace_back(Bound::tensor(new_input(port, type), type.dtype));
  }

  Bound bind_given(size_t index) {
    const torch::Argument& argument = program_.graph.inputs[index];
    if (argument.kind != Kind::Name) {
      const torch::FxGraph echo{.outputs = {argument}};

      const Bound fixed = lower_graph(builder_, echo, {}, log_)[0];
      result_.inputs.push_back(
          {.name = fmt::format("input_{}", result_.inputs.size()), .host = fixed_value(fixed.arg)});
      return fixed;
    }
    Port& port = result_.inputs.emplace_back(port_for(argument.text, argument.text));
    const torch::ValueInfo& info = program_.graph.values.at(argument.text);
    require(info.is_tensor, "the input `{}` is a number that varies; pass it as a tensor",
            port.name);
    port.host.tensor.dim_order = dim_order_of(info);
    const Var input = new_input(port, info.type);
    builder_.name_sizes(input, log_.sizes.of(info));
    return Bound::tensor(input, info.type.dtype);
  }

  Var new_input(Port& port, const Type& type) {
    builder_.set_origin({port.name});
    if (element_count(type.shape) == 0) {
      return builder_.constant(Tensor::zeros(computing_dtype(type.dtype), type.shape));
    }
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
    const size_t at = result_.outputs.size();
    const bool has_key = at < keys_.size() && !keys_[at].empty();
    const std::string name = has_key ? legal_name(keys_[at]) : fmt::format("output_{}", at);
    if (!value.value) {
      result_.outputs.push_back({.name = name, .host = fixed_value(value)});
      return;
    }
    result_.outputs.push_back(port_for(argument.text, name));
    result_.outputs.back().output = returned(value, name);
  }

  const torch::ExportedProgram& program_;
  LoweringLog log_;
  std::set<size_t> changing_;
  LoweredProgram result_;
  Builder builder_;
  /// In step with the program's inputs, with the result's, and with its buffers.
  std::vector<Bound> inputs_;
  std::vector<Bound> given_;
  std::vector<Bound> kept_;
  std::vector<Bound> outputs_;
  std::vector<std::string> keys_;
};

}  // namespace

std::string buffer_identity(const torch::ExportedProgram::Input& attribute) {
  const std::string type = to_string(attribute.data.value().type());
  const auto& storage = attribute.storage;
  return storage && storage->is_address ? fmt::format("{} at {}+{} by {}", type, storage->name,
                                                      storage->offset, to_string(storage->strides))
                                        : fmt::format("{} {}", type, attribute.attribute);
}

LoweredProgram lower_program(const torch::ExportedProgram& program, Opset opset,
                             const std::set<std::string>& written_elsewhere) {
  if (has_complex_values(program.graph)) {
    torch::ExportedProgram real = program;
    real.graph = in_real_parts(program.graph);
    return lower_program(real, opset, written_elsewhere);
  }
  std::set<size_t> changing;
  for (size_t i = 0; i < program.inputs.size() && !written_elsewhere.empty(); ++i) {
    if (program.inputs[i].data && written_elsewhere.contains(buffer_identity(program.inputs[i]))) {
      changing.insert(i);
    }
  }
  // Which attributes are constants shows only once every view has been followed, so a program that
  // writes to any is lowered a second time.
  ProgramLowering first(program, opset, changing);
  const std::set<size_t> written = first.run();
  if (written.empty()) {
    return first.finish();
  }
  changing.insert(written.begin(), written.end());
  ProgramLowering second(program, opset, std::move(changing));
  second.run();
  return second.finish();
}

}  // namespace aneroid::lower
