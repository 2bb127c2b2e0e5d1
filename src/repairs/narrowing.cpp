// Undoes coremltools' casts of int32 to 16 bits, which wrap larger values.
#include <algorithm>

#include "repairs/catalogue.h"

namespace aneroid::repairs {
namespace {

bool is_short(DType dtype) {
  return dtype == DType::I16 || dtype == DType::U16;
}

/// `id` computed again in int32, back to where it was narrowed.
Var widened(Builder& builder, const Graph& graph, ValueId id, int steps = 12) {
  const Op* op = graph.uses.producer(id);
  const Var value = builder[id];
  if (steps == 0 || op == nullptr ||
      !is_one_of(*op, {"cast", "select", "reshape", "expand_dims", "squeeze", "add",
                       "greater_equal", "less"})) {
    return is_short(value.dtype()) ? cast(value, DType::I32) : value;
  }
  if (op->type == "cast") {
    const Var source = widened(builder, graph, *op->input("x"), steps - 1);
    return cast(source, is_short(value.dtype()) ? DType::I32 : value.dtype());
  }
  std::vector<Given> arguments = arguments_of(builder, *op);
  for (Given& argument : arguments) {
    argument.values.at(0) = widened(builder, graph, argument.values.at(0).id(), steps - 1);
  }
  return builder.op(op->type, arguments);
}

std::string apply_to_indices(const Patient& patient) {
  return done_to(patient.rewrite_named([](Builder& builder, const Graph& graph, const Op& op) {
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments,
                 {"indices", widened(builder, graph, operand(builder, op, "indices").id())});
    return builder.results(op.type, arguments);
  }),
                 "kept indices in int32");
}

std::string apply_to_data(const Patient& patient) {
  // The casts back to int32 that follow then have nothing to do.
  return done_to(
      patient.rewrite_named([](Builder& builder, const Graph& graph, const Op& op) -> Replacement {
        const auto is_cast = [](const Op* user) { return user->type == "cast"; };
        if (graph.uses.is_returned(op.outputs.at(0)) ||
            !std::ranges::all_of(graph.uses.users(op.outputs[0]), is_cast)) {
          return std::nullopt;
        }
        std::vector<Given> arguments = arguments_of(builder, op);
        set_argument(arguments, {"x", widened(builder, graph, operand(builder, op, "x").id())});
        return builder.results(op.type, arguments);
      }),
      "kept integers in int32");
}

}  // namespace

Repair widen_indices() {
  return {
      .rule = "narrowed-indices", .purpose = Repair::Purpose::Change, .apply = apply_to_indices};
}

Repair widen_data() {
  return {.rule = "narrowed-data", .purpose = Repair::Purpose::Change, .apply = apply_to_data};
}

}  // namespace aneroid::repairs
