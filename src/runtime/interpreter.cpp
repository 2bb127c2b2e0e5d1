#include "runtime/interpreter.h"

#include <algorithm>

#include "ops/slicing.h"
#include "runtime/engine/engine.h"
#include "runtime/storage.h"
#include "runtime/twins/attention.h"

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

/// The results of `call`, if they follow from what it knows.
std::optional<Types> fixed_results(const OpDef& def, const OpCall& call) {
  try {
    Types results = infer(def, call);
    return std::ranges::all_of(results, is_fixed) ? std::optional(std::move(results))
                                                  : std::nullopt;
  } catch (const NotKnown&) {
    return std::nullopt;
  }
}

void check_results(const Function& function, const OpCall& call) {
  require(call.results.size() == call.op.outputs.size(), "it gives {} results, but declares {}",
          call.results.size(), call.op.outputs.size());
  for (size_t i = 0; i < call.results.size(); ++i) {
    const Type& declared = function[call.op.outputs[i]].type;
    if (declared.kind != call.results[i].kind ||
        (declared.is_tensor() && declared.dtype != call.results[i].dtype)) {
      fail("it gives {}, but declares {}", to_string(call.results[i]), to_string(declared));
    }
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
      weights_(constants_, *options.pool),
      plan_(make_plan(function)),
      slots_(function.values.size()),
      shows_results_(options.observer || models_engine(options.numerics)) {}

Results Interpreter::run(const std::vector<ValueId>& ids, Results inputs) {
  iterations_ = 0;
  try {
    return run_block(plan_, ids, std::move(inputs));
  } catch (...) {
    std::ranges::fill(slots_, Slot{});
    throw;
  }
}

Results Interpreter::run_block(Plan& plan, const std::vector<ValueId>& ids, Results inputs) {
  for (size_t i = 0; i < ids.size(); ++i) {
    slot(ids[i]) = {std::move(inputs[i])};
  }
  for (std::span<Step> rest = plan.steps; !rest.empty();) {
    const Op& op = rest[0].call.op;
    size_t count = 0;
    try {
      count = run_step(rest);
    } catch (const Error& error) {
      fail("{} `{}`: {}", op.type, function_.name_of(op), error.what());
    }
    for (const Step& step : rest.first(count)) {
      for (const ValueId id : step.dying) {
        slot(id) = {};
      }
    }
    rest = rest.subspan(count);
  }
  Results outputs;
  for (const ValueId id : plan.block->outputs) {
    outputs.push_back(value_of(id));
  }
  for (const ValueId id : plan.returned) {
    slot(id) = {};
  }
  return outputs;
}

size_t Interpreter::run_step(std::span<Step> steps) {
  Step& step = steps[0];
  const Op& op = step.call.op;
  switch (step.kind) {
    case Step::Kind::Cond:
      set_outputs(op, run_block(step.blocks[is_true(*op.input("pred")) ? 0 : 1], {}, {}));
      break;
    case Step::Kind::While:
      run_loop(step);
      break;
    case Step::Kind::ReadState:
      set_outputs(op, {states_[*op.input("input")]});
      break;
    case Step::Kind::WriteState:
      write_state(step);
      break;
    default:
      bind(step);
      if (!step.is_settled) {
        settle(step);
      }
      if (step.twin.compute) {
        return run_twin(steps);
      }
      run_reference(step);
  }
  return 1;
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
  Tensor& x = tensor_in(dense_value(id));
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

size_t Interpreter::run_twin(std::span<Step> steps) {
  Step& step = steps[0];
  twins::Chain chain;
  size_t count = 1;
  while (step.twin.takes_chain && !shows_results_ && count < steps.size() &&
         extend(steps[count], step.call.results[0].shape, chain)) {
    ++count;
  }
  std::optional<Strided> attended = run_attention(step, chain, steps.subspan(count));
  count += attended ? 2 : 0;
  Strided result = attended ? std::move(*attended) : step.twin.compute(inputs_of(step), chain);
  Slot& output = slot(steps[count - 1].call.op.outputs[0]);
  if (shows_results_) {
    finish(step, {dense(*options_.pool, result)});
  } else if (std::optional<Tensor> tensor = result.in_place()) {
    output = {std::move(*tensor)};
  } else {
    output = {std::nullopt, std::move(result)};
  }
  return count;
}

/// Runs `scoring` and its chain as one with the first two of `rest`, if all of that is attention.
std::optional<Strided> Interpreter::run_attention(Step& scoring, const twins::Chain& chain,
                                                  std::span<Step> rest) {
  const Type& scores = scoring.call.results[0];
  if (shows_results_ || scoring.call.op.type != "matmul" || rest.size() < 2 ||
      rest[0].call.op.type != "softmax" || rest[1].call.op.type != "matmul" ||
      (scores.dtype == DType::F16 && rounds_at_once(scoring)) ||
      !bind_carried(rest[0], scores.shape) || !bind_carried(rest[1], scores.shape)) {
    return std::nullopt;
  }
  // A constant matrix is better read in its stored width.
  const auto has_two_variables = [](const Step& step) {
    return step.twin.compute && step.variables->size() == 2;
  };
  const int64_t axis = rest[0].call.integer("axis", -1);
  if (!has_two_variables(scoring) || !has_two_variables(rest[1]) ||
      rest[1].call.results[0].dtype != scores.dtype || (axis != -1 && axis != scores.rank() - 1)) {
    return std::nullopt;
  }
  return twins::attend_as_spelt(inputs_of(scoring), chain, inputs_of(rest[1]));
}

/// Makes `step` ready to go on from a value of `shape` that is not made, if it can.
bool Interpreter::bind_carried(Step& step, const Shape& shape) {
  if (!step.carried) {
    return false;
  }
  try {
    bind(step, &shape);
    if (!step.is_settled) {
      settle(step);
    }
  } catch (const Error&) {
    return false;  // Run alone, the step fails again, under its own name.
  }
  return true;
}

/// Appends `step` to a chain that works on a value of `shape`, if it can be.
bool Interpreter::extend(Step& step, const Shape& shape, twins::Chain& chain) {
  if (!bind_carried(step, shape) || !step.twin.extend || step.call.results[0].shape != shape) {
    return false;
  }
  step.twin.extend(inputs_of(step), step.call.operands[*step.carried].parameter, chain);
  return true;
}

void Interpreter::run_reference(Step& step) {
  bind_dense(step);
  if (step.kind == Step::Kind::SliceUpdate && update_in_place(step)) {
    return;
  }
  Results results =
      step.twin.evaluate ? step.twin.evaluate(inputs_of(step)) : evaluate(*step.def, step.call);
  if (options_.reviser) {
    options_.reviser(step.call, results);
  }
  const bool rounds = rounds_at_once(step) && (step.def->traits & kMovesData) == 0;
  for (size_t i = 0; i < results.size(); ++i) {
    if (auto* tensor = std::get_if<Tensor>(&results[i])) {
      *tensor = stored(std::move(*tensor), function_[step.call.op.outputs[i]].type.dtype, rounds);
    }
  }
  finish(step, std::move(results));
}

bool Interpreter::rounds_at_once(const Step& step) const {
  return options_.numerics != Numerics::Fp32 &&
         !(step.takes_engine_result && engine::rounds_result(step.call.op, options_.numerics));
}

void Interpreter::finish(Step& step, Results results) {
  if (step.takes_engine_result && tensor_in(results[0]).count() > 0) {
    results[0] = engine::with_engine_result(options_, step.call, tensor_in(results[0]));
  }
  set_outputs(step.call.op, std::move(results));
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

/// With `carried_shape`, the carried operand has that shape and no value yet.
void Interpreter::bind(Step& step, const Shape* carried_shape) {
  if (!step.variables) {
    bind_constants(step);
  }
  for (const int index : *step.variables) {
    Slot& value = slot(step.sources[index]);
    Operand& operand = step.call.operands[index];
    operand.tensor = value.datum ? std::get_if<Tensor>(&*value.datum) : nullptr;
    operand.list = value.datum ? std::get_if<TensorList>(&*value.datum) : nullptr;
    step.strided[index] = value.strided ? &*value.strided : nullptr;
    const Shape* shape = operand.tensor != nullptr ? &operand.tensor->shape() : nullptr;
    if (carried_shape != nullptr && index == step.carried) {
      shape = carried_shape;
    } else if (value.strided) {
      shape = &value.strided->shape;
    } else {
      require(value.datum.has_value(), "`{}` has no value", operand.parameter);
    }
    if (shape != nullptr && (!operand.type.ranked || operand.type.shape != *shape)) {
      operand.type = {operand.type.dtype, *shape};
      step.is_settled = false;
    }
  }
}

void Interpreter::bind_dense(Step& step) {
  for (const int index : *step.variables) {
    if (step.strided[index] != nullptr) {
      step.call.operands[index].tensor = &tensor_in(dense_value(step.sources[index]));
    }
  }
}

void Interpreter::settle(Step& step) {
  // What follows from shapes and constants alone holds for later runs too.
  OpCall lasting = step.call;
  for (const int index : *step.variables) {
    lasting.operands[index].tensor = nullptr;
  }
  const std::optional<Types> fixed = fixed_results(*step.def, lasting);
  if (!fixed) {
    bind_dense(step);
  }
  lasting.results = step.call.results = fixed ? *fixed : infer(*step.def, step.call);
  check_results(function_, lasting);
  choose_twin(step, lasting);
  step.is_settled = fixed.has_value();
}

void Interpreter::choose_twin(Step& step, const OpCall& call) {
  const auto& is_placed = options_.quirks.on_neural_engine;
  const bool is_half = !call.results.empty() && call.results[0].dtype == DType::F16;
  step.takes_engine_result = models_engine(options_.numerics) && is_half &&
                             call.results.size() == 1 && call.results[0].is_tensor() &&
                             (!is_placed || is_placed(call.op));
  const twins::Site site{call, weights_, is_half && rounds_at_once(step)};
  step.twin = twins::twin_for(site);
  if (!step.takes_engine_result || !has_trait(call.op, kLayer) || !step.twin.compute) {
    return;
  }
  const std::optional<float> scale = engine::int8_scale(function_, uses_, call.op, weights_);
  // The limit is then that of the integers, or is met by the running sum itself.
  step.takes_engine_result = !scale && options_.numerics != Numerics::Ane;
  if (options_.numerics == Numerics::Ane) {
    step.twin = engine::layer_twin(site, scale);
  }
}

void Interpreter::set_outputs(const Op& op, Results values) {
  ANEROID_ASSERT(values.size() == op.outputs.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&values[i]);
        tensor != nullptr && options_.observer) {
      options_.observer(op, op.outputs[i], *tensor);
    }
    slot(op.outputs[i]) = {std::move(values[i])};
  }
}

bool Interpreter::is_true(ValueId id) {
  Datum value = value_of(id);
  require(tensor_in(value).count() == 1, "`{}` must be one value", function_[id].name);
  return tensor_in(value).to_ints()[0] != 0;
}

Datum& Interpreter::dense_value(ValueId id) {
  Slot& value = slot(id);
  if (!value.datum) {
    require(value.strided.has_value(), "`{}` has no value", function_[id].name);
    value.datum = dense(*options_.pool, *value.strided);
  }
  return *value.datum;
}

Datum Interpreter::value_of(ValueId id) {
  return constants_.holds(id) ? constants_.widened(id) : dense_value(id);
}

}  // namespace aneroid
