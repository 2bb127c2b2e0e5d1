// The Neural Engine has no `cumsum`, but a product with a triangle is one. It sums in a wide
// accumulator, so a sum that is rounded to fp16 anyway loses nothing by it.
#include <algorithm>

#include "analysis/flow.h"
#include "passes/building.h"
#include "passes/passes.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

/// The triangle then takes 2 MB.
constexpr int64_t kLongestRunningSum = 1024;

/// Row i has a half for each term of sum i. Halves, since products overflow at half of fp16's
/// range.
Tensor triangle_of_halves(int64_t length, bool is_exclusive, bool is_reversed) {
  std::vector<double> entries(length * length);
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    const int64_t ahead = (i / length - i % length) * (is_reversed ? -1 : 1);
    entries[i] = ahead >= (is_exclusive ? 1 : 0) ? 0.5 : 0;
  }
  return Tensor::from_reals(DType::F16, {length, length}, entries);
}

/// The fp16 terms of `op`, if it is a `cumsum` of such whose result is only used in fp16.
std::optional<ValueId> half_terms(const Graph& graph, const Op& op) {
  const auto is_half = [&](ValueId id) { return graph.function[id].type.dtype == DType::F16; };
  if (op.type != "cumsum" || is_half(op.outputs[0])) {
    return op.type == "cumsum" ? op.input("x") : std::nullopt;
  }
  const Op* widening = graph.uses.producer(*op.input("x"), "cast");
  const auto rounds = [&](const Op* user) {
    return user->type == "cast" && is_half(user->outputs[0]);
  };
  const bool is_rounded = !graph.uses.is_returned(op.outputs[0]) &&
                          std::ranges::all_of(graph.uses.users(op.outputs[0]), rounds);
  return widening != nullptr && is_half(*widening->input("x")) && is_rounded ? widening->input("x")
                                                                             : std::nullopt;
}

Replacement as_product(Builder& builder, const Graph& graph, const Op& op, Var terms) {
  const int axis = axis_in(graph.integer(op, "axis", 0), terms.rank());
  const int64_t length = terms.shape().at(axis);
  if (!terms.type().is_static() || terms.rank() < 2 || length > kLongestRunningSum) {
    return std::nullopt;
  }
  const Var triangle = builder.constant(triangle_of_halves(
      length, graph.integer(op, "exclusive", 0) != 0, graph.integer(op, "reverse", 0) != 0));
  return Vars{multiply_along(triangle, terms, axis) * 2};
}

}  // namespace

int multiply_running_sums(Function& function) {
  const Graph graph(function);
  const Flow flow(graph);
  const auto is_wanted = [&](const Op* op) {
    return op != nullptr && half_terms(graph, *op) && flow.follows_layer(op->outputs[0]);
  };
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    // In fp32, the sum goes once the casts that read it are replaced.
    const bool is_half = op.outputs.size() == 1 && builder[op.outputs[0]].dtype() == DType::F16;
    const Op* sum = op.type == "cast" ? graph.uses.producer(*op.input("x")) : &op;
    if (!is_half || !is_wanted(sum) ||
        (sum != &op && builder[sum->outputs[0]].dtype() == DType::F16)) {
      return std::nullopt;
    }
    return as_product(builder, graph, *sum, builder[half_terms(graph, *sum).value()]);
  });
}

}  // namespace aneroid::passes
