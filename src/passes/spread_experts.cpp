// A mixture of experts may look up a whole weight for each row. Giving every row to every expert,
// and then picking by a mask, is more arithmetic but copies no weight and needs no CPU.
#include "passes/building.h"
#include "passes/passes.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

/// The `gather` that makes `id`, if it picks one of several constant matrices for each row.
const Op* expert_lookup(const Graph& graph, ValueId id) {
  const Op* lookup = graph.uses.producer(id, "gather");
  const bool picks =
      lookup != nullptr && graph.is_constant(*lookup, "x") &&
      graph.shape(*lookup, "x").size() == 3 && graph.shape(*lookup, "indices").size() == 1 &&
      graph.integer(*lookup, "axis", 0) == 0 && graph.integer(*lookup, "batch_dims", 0) == 0 &&
      graph.function[*lookup->input("indices")].type.dtype == DType::I32 &&
      graph.function[id].type.is_static();
  return picks ? lookup : nullptr;
}

Replacement spread(Builder& builder, const Graph& graph, const Op& op) {
  const bool is_first = expert_lookup(graph, *op.input("x")) != nullptr;
  const Op* lookup = expert_lookup(graph, *op.input(is_first ? "x" : "y"));
  const Var rows = operand(builder, op, is_first ? "y" : "x");
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): building moves the types.
  const Shape result = graph.result_shape(op);
  if (lookup == nullptr || rows.rank() != 3 || !rows.type().is_static() ||
      rows.shape()[0] != result[0] || result[is_first ? 2 : 1] != 1) {
    return std::nullopt;
  }
  const Var experts = operand(builder, *lookup, "x");
  const bool is_turned = graph.integer(op, is_first ? "transpose_x" : "transpose_y", 0) != 0;
  const Var all = matrix_product(reshape(rows, {1, result[0], -1}), experts, is_first != is_turned);
  const Var numbers = cast(arange(builder, size(experts, 0)), DType::I32);
  const Var is_own = equal(along(operand(builder, *lookup, "indices"), 1, 3), along(numbers, 0, 3));
  // Not a product with the mask, since another expert may overflow on a row that is not its own.
  return Vars{reshape(reduce("reduce_sum", where(is_own, all, 0.0), {0}), dims(result))};
}

}  // namespace

int spread_experts(Function& function) {
  const Graph graph(function);
  return rewrite(function, [&](Builder& builder, const Op& op) {
    return op.type == "matmul" ? spread(builder, graph, op) : std::nullopt;
  });
}

}  // namespace aneroid::passes
