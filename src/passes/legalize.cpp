#include "passes/legalize.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "analysis/graph.h"
#include "ir/core_ml_facts.h"
#include "passes/legal_ops.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/names.h"
#include "rewrite/rewriter.h"
#include "support/error.h"

namespace aneroid::passes {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)
using lower::Port;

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
                .containers = program.containers,
                .symbols = program.symbols,
                .conditions = program.conditions} {}

  lower::LoweredProgram run() {
    std::ranges::for_each(result_.inputs, [&](Port& port) { add_input(port, caller_dtype(port)); });
    std::ranges::for_each(result_.buffers, [&](Port& port) { add_buffer(port); });
    copy_.copy_ops([&](const Op& op, std::vector<Given> arguments) {
      Vars results = with_context(place_of(op), [&] {
        return emit_legal(copy_.builder(), op, std::move(arguments), plan_.dtype_of(op));
      });
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        results[i] = through_state(op.outputs[i], results[i]);
      }
      return results;
    });
    copy_.builder().set_origin({});
    std::ranges::for_each(result_.outputs,
                          [&](Port& port) { add_output(port, caller_dtype(port)); });
    std::ranges::for_each(result_.inputs,
                          [&](Port& port) { add_output(port, caller_dtype(port)); });
    std::ranges::for_each(result_.buffers, [&](Port& port) { update_buffer(port); });
    result_.function = copy_.finish(outputs_);
    name_outputs();
    settle_unused_inputs();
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
    if (port.output < 0) {
      return caller_dtype(port);
    }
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
        port.output < 0 || (buffer_dtype(port) != DType::F16 && !options_.is_partition) ||
        shape.empty() || shape.back() % kStateRow != 0) {
      return false;
    }
    return port.starts_as_zeros();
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
    const Op* update = uses_.producer(source_.body.outputs[port.output], "identity");
    if (update != nullptr) {
      updates_.emplace(*update->input("x"), &port);
    }
  }

  /// If `value` is what a state becomes, writes it at once and reads it back, as coremltools does,
  /// so that later ops use the state's own memory.
  Var through_state(ValueId id, Var value) {
    const auto update = updates_.find(id);
    if (update == updates_.end() || value.dtype() != DType::F16 || value.constant()) {
      return value;
    }
    Builder& builder = copy_.builder();
    builder.refine(value, source_[id].type.shape);
    const Var state = builder[states_.at(update->second)];
    builder.results("write_state", {{"input", state}, {"data", value}});
    written_.insert(update->second);
    return builder.op("read_state", {{"input", state}});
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
    if (!written_.contains(&port)) {
      write_state(copy_.builder()[states_[&port]],
                  cast(copy_[source_.body.outputs[port.output]], DType::F16));
    }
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

  /// Drops those that the host can leave out. The rest get an `identity`, as from coremltools.
  void settle_unused_inputs() {
    Function& function = result_.function;
    const UseDef uses(function);
    const auto is_unused = [&](ValueId id) {
      return uses.users(id).empty() && function[id].type.is_tensor();
    };
    // Before iOS 18, a function needs an input.
    const bool needs_one =
        function.opset() < Opset::Ios18 && std::ranges::all_of(function.inputs, is_unused);
    const ValueId first = needs_one && !function.inputs.empty() ? function.inputs[0] : ValueId{-1};
    if (!options_.is_partition && !options_.is_package) {
      std::erase_if(function.inputs, [&](ValueId id) { return is_unused(id) && id != first; });
    }
    Builder builder(function);
    std::unordered_map<ValueId, int> places;
    for (const ValueId id : function.inputs) {
      if (is_unused(id)) {
        builder.named_copy(builder[id], function[id].name + "_unused");
        optional_.insert(options_.is_package && id != first ? id : ValueId{-1});
      }
      places.emplace(id, places.size());
    }
    std::ranges::move(builder.take_ops(), std::back_inserter(function.body.ops));
    number_ops(function);
    for (std::vector<Port>* ports : {&result_.inputs, &result_.buffers}) {
      for (Port& port : *ports) {
        const auto place = inputs_.contains(&port) ? places.find(inputs_[&port]) : places.end();
        port.input = place == places.end() ? -1 : place->second;
      }
    }
  }

  void describe_function() {
    Function& function = result_.function;
    for (const ValueId id : function.inputs) {
      const Value& value = function[id];
      Feature feature = describe(value.name, value.type);
      // coremltools makes no flexible input optional.
      feature.is_optional = optional_.contains(id) && value.type.is_static();
      (value.type.is_tensor() ? function.signature.inputs : function.signature.states)
          .push_back(feature);
    }
    for (const ValueId id : function.body.outputs) {
      function.signature.outputs.push_back(describe(function[id].name, function[id].type));
    }
    for (const Port& port : result_.inputs) {
      require(!options_.needs_bounds || is_static(port.host.tensor.shape),
              "`{}` has a size with no upper bound, which ExecuTorch needs to plan memory; export "
              "it with Dim(max=...)",
              port.name);
    }
    for (const Port& port : result_.outputs) {
      const bool can_be_planned =
          is_static(port.host.tensor.shape) ||
          (port.host.tensor.shape.size() <= kMaxCoreMlRank && !grows_with_data());
      require(!options_.needs_bounds || can_be_planned,
              "`{}` has a size that depends on data and has no upper bound, which ExecuTorch needs "
              "to plan memory; give that one with torch._check(n <= ...)",
              port.name);
    }
    describe_flexible_inputs(result_, options_.enumerated_shapes);
  }

  /// Whether some tensor is made as large as a number among the inputs says. A size that only
  /// counts elements is bounded by the tensor that has them.
  bool grows_with_data() const {
    std::set<ValueId> numbers(source_.inputs.begin(), source_.inputs.end());
    for (const Op& op : source_.body.ops) {
      bool follows = false;
      for_each_operand(op, [&](ValueId id) { follows |= numbers.contains(id); });
      const auto amount =
          is_one_of(op, {"tile", "range_1d", "pad"})
              ? op.input(op.type == "tile" ? "reps" : (op.type == "pad" ? "pad" : "end"))
              : std::nullopt;
      if (amount && numbers.contains(*amount)) {
        return true;
      }
      if (follows && op.type != "shape" && source_[op.outputs.at(0)].type.dtype != DType::Bool) {
        numbers.insert(op.outputs.begin(), op.outputs.end());
      }
    }
    return false;
  }

  const Function& source_;
  UseDef uses_;
  const PrecisionPlan& plan_;
  const BoundaryOptions& options_;
  FunctionCopy copy_;
  lower::LoweredProgram result_;
  std::map<const Port*, ValueId> inputs_;
  std::map<const Port*, ValueId> states_;
  /// The state that each of these values of the source goes to, and the states written so far.
  std::map<ValueId, const Port*> updates_;
  std::set<const Port*> written_;
  std::set<ValueId> optional_;
  Vars outputs_;
};

}  // namespace

lower::LoweredProgram legalize(const lower::LoweredProgram& program, const PrecisionPlan& plan,
                               const BoundaryOptions& options) {
  return Legalizing(program, plan, options).run();
}

}  // namespace aneroid::passes
