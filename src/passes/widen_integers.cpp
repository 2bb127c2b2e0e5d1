#include "passes/widen_integers.h"

namespace aneroid::passes {

Var widened(Builder& builder, const Graph& graph, ValueId id, int steps) {
  const Op* op = graph.uses.producer(id);
  const Var value = builder[id];
  if (steps == 0 || op == nullptr ||
      !(has_trait(*op, kCasts | kReshapes) ||
        is_one_of(*op, {"select", "add", "greater_equal", "less"}))) {
    return is_16_bit_integer(value.dtype()) ? cast(value, DType::I32) : value;
  }
  if (op->type == "cast") {
    const Var source = widened(builder, graph, *op->input("x"), steps - 1);
    return cast(source, is_16_bit_integer(value.dtype()) ? DType::I32 : value.dtype());
  }
  std::vector<Given> arguments = arguments_of(builder, *op);
  for (Given& argument : arguments) {
    argument.values.at(0) = widened(builder, graph, argument.values.at(0).id(), steps - 1);
  }
  return builder.op(op->type, arguments);
}

}  // namespace aneroid::passes
