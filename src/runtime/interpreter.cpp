#include "runtime/interpreter.h"

#include <algorithm>

#include "ops/slicing.h"
#include "runtime/quirks.h"
#include "runtime/storage.h"

namespace aneroid {
namespace {

// Over all loops of one run. A loop that never ends gives an error within seconds.
constexpr int64_t kMaxIterations = 1 << 22;

Tensor& tensor_in(Datum& datum) {
  auto* tensor = std::get_if<Tensor>(&datum);
  require(tensor != nullptr, "expected a tensor");
  return *tensor;
}

bool is_fixed(const Type& type) {
  return type.is_tensor() && type.is_static();
}

/// The results of `call` if they follow from its shapes and constants alone.
std::optional<Types> infer_without_values(const OpDef& def, OpCall call,
                                          const std::vector<int>& variables) {
  for (const int index : variables) {
    call.operands[index].tensor = nullptr;
  }
  try {
    Types results = infer(def, call);
    return std::ranges::all_of(results, is_fixed) ? std::optional(std::move(results))
                                                  : std::nullopt;
  } catch (const NotKnown&) {
    return std::nullopt;
  }
}

}  // namespace

Interpreter::Interpreter(const Function& function, const SessionOptions& options,
                         StateStore& states)
    : function_(function),
      options_(options),
      states_(states),
      uses_(function),
      constants_(function, uses_),
      plan_(make_plan(function)),
      slots_(function.values.size()) {}

Results Interpreter::run(const std::vector<ValueId>& ids, Results inputs) {
  iterations_ = 0;
  try {
    return run_block(plan_, ids, std::move(inputs));
  } catch (...) {
    std::ranges::fill(slots_, std::nullopt);
    throw;
  }
}

Results Interpreter::run_block(Plan& plan, const std::vector<ValueId>& ids, Results inputs) {
  for (size_t i = 0; i < ids.size(); ++i) {
    slot(ids[i]) = std::move(inputs[i]);
  }
  for (Step& step : plan.steps) {
    const Op& op = step.call.op;
    try {
      run_step(step);
    } catch (const Error& error) {
      fail("{} `{}`: {}", op.type, function_.name_of(op), error.what());
    }
    for (const ValueId id : step.dying) {
      slot(id).reset();
    }
  }
  Results outputs;
  for (const ValueId id : plan.block->outputs) {
    outputs.push_back(value_of(id));
  }
  for (const ValueId id : plan.returned) {
    slot(id).reset();
  }
  return outputs;
}

void Interpreter::run_step(Step& step) {
  const Op& op = step.call.op;
  switch (step.kind) {
    case Step::Kind::Cond:
      return set_outputs(op, run_block(step.blocks[is_true(*op.input("pred")) ? 0 : 1], {}, {}));
    case Step::Kind::While:
      return run_loop(step);
    case Step::Kind::ReadState:
      return set_outputs(op, {states_[*op.input("input")]});
    case Step::Kind::WriteState:
      return write_state(step);
    default:
      return compute(step);
  }
}

void Interpreter::run_loop(Step& step) {
  Results values;
  for (const ValueId id : step.sources) {
    values.push_back(value_of(id));
  }
  Plan& condition = step.blocks[0];
  Plan& body = step.blocks[1];
  while (true) {
    Results verdict = run_block(condition, condition.block->inputs, values);
    const Tensor& proceed = tensor_in(verdict[0]);
    require(proceed.count() == 1, "the condition gives {} values", proceed.count());
    if (proceed.to_ints()[0] == 0) {
      return set_outputs(step.call.op, std::move(values));
    }
    require(++iterations_ <= kMaxIterations, "it has not ended after {} iterations",
            kMaxIterations);
    values = run_block(body, body.block->inputs, std::move(values));
  }
}

void Interpreter::write_state(Step& step) {
  const Op& op = step.call.op;
  const bool is_raw = op.type == "write_state";
  Datum value = value_of(*op.input(is_raw ? "data" : "value"));
  states_.write(*op.input(is_raw ? "input" : "state"), tensor_in(value));
  set_outputs(op, is_raw ? Results{} : Results{std::move(value)});
}

/// Writes a slice straight into `x`, if nothing will read its old contents: the usual way of
/// adding a token to a cache.
bool Interpreter::update_in_place(Step& step) {
  const ValueId id = *step.call.op.input("x");
  if (std::ranges::count(step.dying, id) == 0 || std::ranges::count(step.sources, id) != 1 ||
      bits_of(function_[id].type.dtype) < 8) {
    return false;
  }
  const ops::View view = ops::updated_view(step.call);
  Tensor& x = tensor_in(*slot(id));
  Tensor* state = step.replaced_state ? &states_[*step.replaced_state] : nullptr;
  const bool is_state =
      state != nullptr && state->shape() == x.shape() && state->bytes().data() == x.bytes().data();
  if (is_state) {
    *state = Tensor();
  }
  const bool is_writable = x.is_writable();
  if (is_state) {
    *state = x;
  }
  if (is_writable) {
    ops::write_view(x, view, step.call.tensor("update"));
    set_outputs(step.call.op, {x});
  }
  return is_writable;
}

void Interpreter::compute(Step& step) {
  bind(step);
  if (!step.is_settled) {
    settle(step);
  }
  if (step.kind == Step::Kind::SliceUpdate && update_in_place(step)) {
    return;
  }
  const Op& op = step.call.op;
  Results results;
  if (step.twin) {
    results.emplace_back(step.twin(step.call));
  } else {
    results = evaluate(*step.def, step.call);
    const bool rounds = options_.numerics != Numerics::Fp32 && !step.def->moves_data;
    for (size_t i = 0; i < results.size(); ++i) {
      if (auto* tensor = std::get_if<Tensor>(&results[i])) {
        *tensor = stored(std::move(*tensor), function_[op.outputs[i]].type.dtype, rounds);
      }
    }
  }
  if (options_.numerics == Numerics::Ane && results.size() == 1 &&
      step.call.results[0].is_tensor()) {
    results[0] = with_quirks(options_.quirks, step.call, tensor_in(results[0]));
  }
  set_outputs(op, std::move(results));
}

void Interpreter::bind_constants(Step& step) {
  std::vector<int> variables;
  for (int i = 0; i < std::ssize(step.sources); ++i) {
    const ValueId id = step.sources[i];
    Operand& operand = step.call.operands[i];
    if (!constants_.holds(id)) {
      variables.push_back(i);
    } else if (operand.type.is_tensor()) {
      operand.tensor = twins::is_weight(step.call.op, operand.parameter) ? &constants_.declared(id)
                                                                         : &constants_.widened(id);
      operand.type = {operand.type.dtype, operand.tensor->shape()};
    }
  }
  step.variables = std::move(variables);
}

void Interpreter::bind(Step& step) {
  if (!step.variables) {
    bind_constants(step);
  }
  for (const int index : *step.variables) {
    std::optional<Datum>& value = slot(step.sources[index]);
    Operand& operand = step.call.operands[index];
    require(value.has_value(), "`{}` has no value", operand.parameter);
    operand.tensor = std::get_if<Tensor>(&*value);
    operand.list = std::get_if<TensorList>(&*value);
    if (operand.tensor != nullptr &&
        (!operand.type.ranked || operand.type.shape != operand.tensor->shape())) {
      operand.type = {operand.type.dtype, operand.tensor->shape()};
      step.is_settled = false;
    }
  }
}

void Interpreter::settle(Step& step) {
  OpCall& call = step.call;
  const std::optional<Types> fixed = infer_without_values(*step.def, call, *step.variables);
  call.results = fixed ? *fixed : infer(*step.def, call);
  require(call.results.size() == call.op.outputs.size(), "it gives {} results, but declares {}",
          call.results.size(), call.op.outputs.size());
  for (size_t i = 0; i < call.results.size(); ++i) {
    const Type& declared = function_[call.op.outputs[i]].type;
    if (declared.kind != call.results[i].kind ||
        (declared.is_tensor() && declared.dtype != call.results[i].dtype)) {
      fail("it gives {}, but declares {}", to_string(call.results[i]), to_string(declared));
    }
  }
  const bool rounds = options_.numerics != Numerics::Fp32 && !call.results.empty() &&
                      call.results[0].dtype == DType::F16;
  step.twin = fixed ? twins::twin_for({call, constants_, *options_.pool, rounds}) : nullptr;
  step.is_settled = fixed.has_value();
}

void Interpreter::set_outputs(const Op& op, Results values) {
  ANEROID_ASSERT(values.size() == op.outputs.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&values[i]);
        tensor != nullptr && options_.observer) {
      options_.observer(op, op.outputs[i], *tensor);
    }
    slot(op.outputs[i]) = std::move(values[i]);
  }
}

bool Interpreter::is_true(ValueId id) {
  Datum value = value_of(id);
  require(tensor_in(value).count() == 1, "`{}` must be one value", function_[id].name);
  return tensor_in(value).to_ints()[0] != 0;
}

Datum Interpreter::value_of(ValueId id) {
  if (constants_.holds(id)) {
    return constants_.widened(id);
  }
  require(slot(id).has_value(), "`{}` has no value", function_[id].name);
  return *slot(id);
}

}  // namespace aneroid
