
#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "ir/core_ml_facts.h"
#include "passes/boundary.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// The state inputs whose last axis is not a multiple of 32.
std::vector<ValueId> find_narrow_states(const Function& function) {
  std::vector<ValueId> states;
  std::ranges::copy_if(function.inputs, std::back_inserter(states), [&](ValueId id) {
    const Type& type = function[id].type;
    return type.kind == Type::Kind::State && Graph::from_end(type.shape, 1) % kStateRow > 0;
  });
  return states;
}

void check_narrow_state(Subject& subject) {
  const std::vector<ValueId> states = find_narrow_states(subject.function);
  if (states.empty() || !subject.target.allows_ane()) {
    return;
  }
  Ops ops;
  for (const ValueId state : states) {
    std::ranges::copy(subject.graph.uses.users(state), std::back_inserter(ops));
  }
  const Value& first = subject.function[states[0]];
  subject.report(ops, fmt::format("State `{}` is {}, so {} wide. States whose width is not a "
                                  "multiple of {} are reported to fail on the Neural Engine.{}",
                                  first.name, to_string(first.type.shape),
                                  Graph::from_end(first.type.shape, 1), kStateRow,
                                  likewise(states.size(), "state")));
}

/// A state that is becoming a pair of an input and an output.
struct Carried {
  ValueId input;
  /// Its value at the point that the rewrite has reached.
  ValueId current;
};

/// Makes each read give the value last written. Returns the new inputs and the final values.
std::map<ValueId, Carried> thread_through(Function& function, const std::vector<ValueId>& states) {
  std::map<ValueId, Carried> carried;
  Builder inputs(function);
  for (const ValueId state : states) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new values move the old.
    const Value old = function[state];
    const ValueId input = inputs.input(old.name + "_in", {old.type.dtype, old.type.shape}).id();
    carried[state] = {input, input};
  }
  // The ops are changed in place: nothing that is written is unused, though nothing reads it yet.
  std::vector<Op> kept;
  for (Op& op : function.body.ops) {
    const std::optional<ValueId> state =
        is_one_of(op, {"read_state", "write_state"}) ? op.input("input") : std::nullopt;
    if (state && carried.contains(*state) && op.type == "write_state") {
      carried[*state].current = op.arguments("data").at(0);
      continue;
    }
    if (state && carried.contains(*state)) {
      op.type = "identity";
      op.inputs = {{"x", {carried[*state].current}}};
    }
    for_each_operand(op, [&](ValueId id) {
      require(!carried.contains(id), "`{}` is used inside a branch or a loop", function[id].name);
    });
    kept.push_back(std::move(op));
  }
  function.body.ops = std::move(kept);
  return carried;
}

/// Adds the changes that pass `state` in and out, as `input` and `output`.
void pass_as_buffer(const Value& state, ValueId input, ValueId output,
                    std::vector<Boundary::Change>& changes) {
  using Side = Boundary::Change::Side;
  const Type type{state.type.dtype, state.type.shape};
  // Core ML's state starts as zeros, and each call has its own.
  const auto buffer = std::make_shared<int>();
  const auto pass = [=, name = state.name](CallEdit& call, int) {
    *buffer = call.method.add_buffer(Tensor::zeros(type.dtype, type.shape), name);
    return std::vector{*buffer};
  };
  const auto receive = [=](CallEdit& call, int) {
    const int updated = call.method.add_tensor(type);
    call.after.push_back(call.method.copy(updated, *buffer));
    return std::vector{updated};
  };
  changes.push_back({Side::Input, std::nullopt, {input}, pass});
  changes.push_back({Side::Output, std::nullopt, {output}, receive});
}

std::string apply_state_to_buffer(const RepairContext& context) {
  Function& function = context.edit();
  const std::vector<ValueId> states = find_narrow_states(function);
  const std::map<ValueId, Carried> carried = thread_through(function, states);
  Builder builder(function);
  std::set<std::string> names;
  std::vector<Boundary::Change> changes;
  for (const auto& [state, values] : carried) {
    const std::string& name = *names.insert(function[state].name).first;
    const ValueId output = builder.named_copy(builder[values.current], name + "_out").id();
    pass_as_buffer(function[state], values.input, output, changes);
  }
  append_ops(builder);
  std::erase_if(function.inputs, [&](ValueId id) { return carried.contains(id); });
  std::erase_if(function.signature.states,
                [&](const Feature& feature) { return names.contains(feature.name); });
  Boundary(context.model, context.site()).change(changes);
  return fmt::format("turned {} into buffers that are passed in and out",
                     counted(std::ssize(states), "state"));
}

}  // namespace

Rule narrow_state() {
  return {
      .id = "narrow-state",
      .title = "A state's last axis is not a multiple of 32",
      .explanation =
          "States of width 3, 4, 16 and 270 are reported to fail on the Neural Engine, at compile "
          "time or at the first prediction, while width 256 works and the CPU and GPU run them "
          "all. The engine's rows are 64 bytes, which fits every report, but nobody has published "
          "a control that changes the width alone. Passing the tensor in and out is the only "
          "cure with a measured success.",
      .remedy = "Pass the buffer as an input and an output instead of as state.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/19635",
                  "https://github.com/apple/coremltools/issues/2631", sources::kCoreMlLlm},
      .check = check_narrow_state,
      .repairs = {{.stage = Repair::Stage::Boundary,
                   .apply = apply_state_to_buffer,
                   .moves_boundary = true}},
  };
}

}  // namespace aneroid::rules
