#include "passes/split_layer.h"

#include <numeric>

#include "rewrite/stored_weight.h"

namespace aneroid::passes {

Vars split_outputs(Builder& builder, const Graph& graph, const Op& op, int64_t count) {
  const std::string_view parameter = op.type == "matmul" ? "y" : "weight";
  const Var whole = operand(builder, op, parameter);
  const bool is_by_columns = op.type == "matmul" && graph.integer(op, "transpose_y", 0) == 0;
  const std::optional<StoredWeight> weight =
      StoredWeight::find(graph.function, graph.uses, whole.id());
  const std::optional<StoredWeight> bias =
      op.input("bias") ? StoredWeight::find(graph.function, graph.uses, *op.input("bias"))
                       : std::nullopt;
  if (!weight || (is_by_columns && !whole.constant()) || (op.input("bias") && !bias)) {
    return {};
  }
  // Whole rows of the Neural Engine's memory, and whole blocks of scales.
  const int64_t step =
      std::lcm(std::lcm(int64_t{32}, weight->row_step()), bias ? bias->row_step() : 1);
  const int64_t outputs = whole.shape().at(is_by_columns ? 1 : 0);
  const auto width = static_cast<int64_t>(align_up((outputs + count - 1) / count, step));
  Vars pieces;
  for (int64_t begin = 0; begin < outputs; begin += width) {
    const int64_t end = std::min(begin + width, outputs);
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {parameter, is_by_columns ? slice(whole, 1, begin, end)
                                                      : weight->rows(begin, end).emit(builder)});
    if (bias) {
      set_argument(arguments, {"bias", bias->rows(begin, end).emit(builder)});
    }
    pieces.push_back(builder.op(op.type, arguments));
  }
  return pieces;
}

}  // namespace aneroid::passes
