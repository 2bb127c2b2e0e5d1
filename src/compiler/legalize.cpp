#include "compiler/legalize.h"

#include <algorithm>
#include <utility>

#include "compiler/legal_ops.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/names.h"
#include "rewrite/rewriter.h"
#include "support/error.h"

namespace aneroid::compiler {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)
using lower::Port;

/// A narrower state is reported to fail on the Neural Engine (rule narrow-state).
constexpr int64_t kStateRow = 32;

Shape passed_shape(const Shape& shape) {
  return shape.empty() ? Shape{1} : shape;
}

class Legalizing {
 public:
  Legalizing(const lower::LoweredProgram& program, const PrecisionPlan& plan,
             const BoundaryOptions& options)
      : source_(program.function),
        uses_(source_),
        plan_(plan),
        options_(options),
        copy_(source_),
        result_{.inputs = program.inputs,
                .buffers = program.buffers,
                .outputs = program.outputs,
                .containers = program.containers} {}

  lower::LoweredProgram run() {
    std::ranges::for_each(result_.inputs, [&](Port& port) { add_input(port, caller_dtype(port)); });
    std::ranges::for_each(result_.buffers, [&](Port& port) { add_buffer(port); });
    copy_.copy_ops([&](const Op& op, std::vector<Given> arguments) {
      return with_context(place_of(op), [&] {
        return emit_legal(copy_.builder(), op, std::move(arguments), plan_.dtype_of(op));
      });
    });
    copy_.builder().set_origin({});
    std::ranges::for_each(result_.outputs,
                          [&](Port& port) { add_output(port, caller_dtype(port)); });
    std::ranges::for_each(result_.inputs,
                          [&](Port& port) { add_output(port, caller_dtype(port)); });
    std::ranges::for_each(result_.buffers, [&](Port& port) { update_buffer(port); });
    result_.function = copy_.finish(outputs_);
    name_outputs();
    drop_unused_inputs();
    describe_function();
    return std::move(result_);
  }

 private:
  std::string place_of(const Op& op) const {
    return op.source
               ? fmt::format("`{}` at {}:{}", source_.name_of(op), op.source->file, op.source->line)
               : fmt::format("`{}`", source_.name_of(op));
  }

  /// The caller's own dtype where Core ML has it, so that the delegate need not convert.
  DType caller_dtype(const Port& port) const {
    const DType dtype = port.host.is_tensor() ? port.host.tensor.dtype() : DType::F32;
    if (dtype == DType::F16 && source_.opset() >= Opset::Ios16) {
      return dtype;
    }
    return is_integer(dtype) ? DType::I32 : DType::F32;
  }

  void add_input(Port& port, DType dtype) {
    if (port.input < 0) {
      return;
    }
    const ValueId id = source_.inputs[port.input];
    const Type& type = source_[id].type;
    const Var input = copy_.builder().input(port.name, {dtype, passed_shape(type.shape)});
    copy_.builder().set_origin({port.name});
    const Var value = type.rank() == 0 ? reshape(input, {}) : input;
    copy_.set(id, type.dtype == DType::Bool ? cast(value, DType::Bool) : value);
    inputs_[&port] = input.id();
  }

  /// No caller sees a buffer, so it is kept in the dtype that it is computed in.
  DType buffer_dtype(const Port& port) const {
    const Op* update = uses_.producer(source_.body.outputs[port.output]);
    const Op* computed = update != nullptr && update->type == "identity"
                             ? uses_.producer(*update->input("x"))
                             : update;
    const bool is_half = computed != nullptr && plan_.dtype_of(*update) == DType::F16 &&
                         plan_.dtype_of(*computed) == DType::F16 && source_.opset() >= Opset::Ios16;
    return is_half && is_float(port.host.tensor.dtype()) ? DType::F16 : caller_dtype(port);
  }

  /// The delegate starts every state at zero, and Core ML's are fp16.
  bool can_be_state(const Port& port) const {
    const Shape& shape = port.host.tensor.shape;
    if (!options_.allows_state || source_.opset() < Opset::Ios18 || port.input < 0 ||
        (buffer_dtype(port) != DType::F16 && !options_.is_partition) || shape.empty() ||
        shape.back() % kStateRow != 0) {
      return false;
    }
    return port.initial.value().bytes().view().find_first_not_of('\0') == std::string_view::npos;
  }

  void add_buffer(Port& port) {
    if (!can_be_state(port)) {
      return add_input(port, buffer_dtype(port));
    }
    const ValueId id = source_.inputs[port.input];
    const Var state =
        copy_.builder().input(port.name, {DType::F16, source_[id].type.shape, Type::Kind::State});
    copy_.builder().set_origin({port.name});
    copy_.set(id, copy_.builder().op("read_state", {{"input", state}}));
    states_[&port] = state.id();
  }

  void add_output(Port& port, DType dtype) {
    const std::optional<Var> value =
        port.output < 0 ? std::nullopt : std::optional(copy_[source_.body.outputs[port.output]]);
    port.output =
        value && element_count(value->shape()) != 0 ? static_cast<int>(outputs_.size()) : -1;
    if (port.output >= 0) {
      const bool is_update = port.input >= 0 || port.initial;
      outputs_.push_back(copy_.builder().named_copy(
          with_rank(narrowed(*value, dtype), 1), is_update ? port.name + "_updated" : port.name));
    }
  }

  void update_buffer(Port& port) {
    if (!states_.contains(&port)) {
      return add_output(port, buffer_dtype(port));
    }
    Builder& builder = copy_.builder();
    builder.results("write_state",
                    {{"input", builder[states_[&port]]},
                     {"data", cast(copy_[source_.body.outputs[port.output]], DType::F16)}});
    port.output = -1;
  }

  /// Where an output is a copy of what one op made, that op makes the output itself.
  void name_outputs() {
    Function& function = result_.function;
    const UseDef uses(function);
    std::set<ValueId> taken;
    for (ValueId& output : function.body.outputs) {
      const ValueId source = uses.producer(output)->input("x").value();
      const auto is_write = [](const Op* user) { return user->type == "write_state"; };
      Op* maker = const_cast<Op*>(uses.producer(source));
      if (maker != nullptr && !maker->is_constant() && maker->type != "read_state" &&
          std::ranges::none_of(uses.users(source), is_write) && taken.insert(source).second) {
        function[source].name = std::exchange(function[output].name, {});
        set_op_name(*maker, function.name_of(*maker));
        output = source;
      }
    }
    remove_dead_ops(function);
    number_ops(function);
  }

  void drop_unused_inputs() {
    Function& function = result_.function;
    const UseDef uses(function);
    // Before iOS 18, a function needs an input.
    const bool keeps_first = function.opset() < Opset::Ios18 && !function.inputs.empty();
    const ValueId first = keeps_first ? function.inputs[0] : ValueId{-1};
    std::erase_if(function.inputs, [&](ValueId id) {
      return uses.users(id).empty() && id != first && !options_.is_partition;
    });
    for (std::vector<Port>* ports : {&result_.inputs, &result_.buffers}) {
      for (Port& port : *ports) {
        const auto found = inputs_.contains(&port)
                               ? std::ranges::find(function.inputs, inputs_[&port])
                               : function.inputs.end();
        port.input =
            found == function.inputs.end() ? -1 : static_cast<int>(found - function.inputs.begin());
      }
    }
  }

  void make_flexible(Feature& feature, const Port& port) const {
    require(!options_.needs_bounds || is_static(port.host.tensor.shape),
            "`{}` has a size with no upper bound, which ExecuTorch needs to plan memory; export it "
            "with Dim(max=...)",
            port.name);
    feature.shape = port.example_shape;
    if (const auto listed = options_.enumerated_shapes.find(port.name);
        listed != options_.enumerated_shapes.end()) {
      const Feature ranged{.shape = feature.shape, .ranges = port.ranges};
      for (const Shape& shape : listed->second) {
        require(ranged.accepts(shape), "`{}` cannot have the shape {}; it was exported for {}",
                port.name, to_string(shape), ranged.allowed_shapes());
      }
      feature.enumerated = listed->second;
      feature.shape = std::ranges::count(listed->second, feature.shape) > 0 ? feature.shape
                                                                            : listed->second.at(0);
      return;
    }
    feature.ranges = port.ranges;
    // PyTorch records 2 as the least size that it reasoned about, but runs 1 as well.
    for (SizeRange& range : feature.ranges) {
      range.lower = range.lower <= 2 && range.lower != range.upper ? 1 : range.lower;
    }
  }

  void describe_function() {
    Function& function = result_.function;
    for (int i = 0; i < std::ssize(function.inputs); ++i) {
      const Value& value = function[function.inputs[i]];
      Feature feature = describe(value.name, value.type);
      if (!value.type.is_static()) {
        make_flexible(feature, *std::ranges::find(result_.inputs, i, &Port::input));
      }
      (value.type.is_tensor() ? function.signature.inputs : function.signature.states)
          .push_back(feature);
    }
    for (const ValueId id : function.body.outputs) {
      function.signature.outputs.push_back(describe(function[id].name, function[id].type));
    }
  }

  const Function& source_;
  UseDef uses_;
  const PrecisionPlan& plan_;
  const BoundaryOptions& options_;
  Transcript copy_;
  lower::LoweredProgram result_;
  std::map<const Port*, ValueId> inputs_;
  std::map<const Port*, ValueId> states_;
  Vars outputs_;
};

}  // namespace

lower::LoweredProgram legalize(const lower::LoweredProgram& program, const PrecisionPlan& plan,
                               const BoundaryOptions& options) {
  return Legalizing(program, plan, options).run();
}

}  // namespace aneroid::compiler
