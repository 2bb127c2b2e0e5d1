#include <algorithm>
#include <map>

#include "repairs/boundary.h"
#include "rules/state/narrow_state.h"

namespace aneroid::repairs {
namespace {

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

void pass_as_buffer(const Patient& patient, ValueId state, const Carried& carried) {
  Function& function = patient.edit();
  const std::string name = function[state].name;
  const Type type = function[carried.input].type;
  std::erase(function.inputs, state);
  std::erase_if(function.signature.states,
                [&](const Feature& feature) { return feature.name == name; });
  Builder builder(function);
  const ValueId output = builder.named_copy(builder[carried.current], name + "_out").id();
  append_ops(builder);

  // Core ML's state starts as zeros, and each call has its own.
  std::vector<int> buffers;
  Boundary boundary(patient);
  boundary.replace_input(std::nullopt, {carried.input}, [&](CallEdit& call, int) {
    buffers.push_back(call.method.add_buffer(Tensor::zeros(type.dtype, type.shape), name));
    return std::vector{buffers.back()};
  });
  size_t next = 0;
  boundary.replace_output(std::nullopt, {output}, [&](CallEdit& call, int) {
    const int updated = call.method.add_tensor(type);
    call.after.push_back(call.method.copy(updated, buffers.at(next++)));
    return std::vector{updated};
  });
}

std::string apply(const Patient& patient) {
  const std::vector<ValueId> states = find_narrow_states(patient.function());
  for (const auto& [state, carried] : thread_through(patient.edit(), states)) {
    pass_as_buffer(patient, state, carried);
  }
  return fmt::format("turned {} into buffers that are passed in and out",
                     counted(std::ssize(states), "state"));
}

}  // namespace

Repair state_to_buffer() {
  return {.rule = "narrow-state", .apply = apply, .moves_boundary = true};
}

}  // namespace aneroid::repairs
