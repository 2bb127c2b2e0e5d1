// The Neural Engine has no scatter, so each write to a cache would take the model to the CPU and
// back. A mask of the written rows needs only the positions, and so can be made before any layer.

#include "analysis/flow.h"

#include "passes/building.h"
#include "passes/passes.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

bool writes_rows_of_layer(const Graph& graph, const Flow& flow, const Op& op) {
  if (op.type != "scatter") {
    return false;
  }
  const Function& function = graph.function;
  const Type& data = function[op.input("data").value()].type;
  const ValueId rows = op.input("indices").value();
  return function.constant(op, "mode")->strings()[0] == "update" && data.dtype == DType::F16 &&
         data.is_static() && data.rank() > 1 && function[rows].type.is_static() &&
         function[rows].type.rank() == 1 && !flow.follows_layer(rows) &&
         flow.follows_layer(op.input("updates").value());
}

/// For each row of the data and each update, 1 if that goes there. Of two for one row, the last.
Var destinations(Var rows, int64_t length) {
  const auto counted = [&](int64_t count) {
    return cast(arange(rows.builder(), count), DType::I32);
  };
  const Var is_there = equal(unsqueeze(counted(length), 1), rows);
  if (size(rows, 0).is(1)) {
    return cast(is_there, DType::F16);
  }
  const Var turns = counted(size(rows, 0).known()) + 1;
  return cast(equal(reduce("reduce_max", cast(is_there, DType::I32) * turns, {1}), turns),
              DType::F16);
}

}  // namespace

int select_writes(Function& function) {
  const Graph graph(function);
  const Flow flow(graph);
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    if (!writes_rows_of_layer(graph, flow, op)) {
      return std::nullopt;
    }
    const Var data = operand(builder, op, "data");
    const int axis = axis_in(function.constant(op, "axis")->to_ints()[0], data.rank());
    const Var matrix = destinations(operand(builder, op, "indices"), data.shape()[axis]);
    Var placed = operand(builder, op, "updates");
    if (!size(matrix, 1).is(1)) {
      placed = multiply_along(with_rank(matrix, data.rank()), placed, axis);
    }
    const Var is_written =
        greater(size(matrix, 1).is(1) ? matrix : reduce("reduce_max", matrix, {1}), 0);
    return Vars{where(along(is_written, axis, data.rank()), placed, data)};
  });
}

}  // namespace aneroid::passes
