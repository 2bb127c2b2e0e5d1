#include "passes/passes.h"

// `narrow` at a run-time position converts to a slice from `start` to `start + n`, whose size the
// converter cannot tell. Every op after it then has an unknown shape, which keeps it on the CPU.
#include <algorithm>
#include <set>

#include "analysis/patterns.h"
#include "passes/building.h"

namespace aneroid::passes {
namespace {

/// An integer as a value of the run, if any, plus a constant.
struct Position {
  std::optional<ValueId> base;
  int64_t offset = 0;
};

Position position_of(const Graph& graph, ValueId id) {
  id = before_moves(graph, id);
  if (const std::vector<double> known = small_constant(graph, id); known.size() == 1) {
    return {std::nullopt, static_cast<int64_t>(known[0])};
  }
  const Op* sum = graph.uses.producer(id, "add");
  for (const auto& [value, number] : {std::pair{"x", "y"}, {"y", "x"}}) {
    if (const auto added =
            sum != nullptr && sum->input(value) ? scalar_of(graph, *sum, number) : std::nullopt) {
      return {before_moves(graph, *sum->input(value)), static_cast<int64_t>(*added)};
    }
  }
  return {id};
}

/// The bound on each axis; none unless they were put together one by one.
std::vector<Position> bounds_of(const Graph& graph, const Op& slice, std::string_view parameter) {
  const Op* joining = producer_of(graph, slice, parameter, "concat");
  std::vector<Position> bounds;
  for (const ValueId id :
       joining != nullptr ? joining->arguments("values") : std::vector<ValueId>()) {
    bounds.push_back(position_of(graph, id));
  }
  return bounds.size() == graph.shape(slice, "x").size() ? bounds : std::vector<Position>();
}

/// The shape of a slice that is declared without one, if its bounds show it.
std::optional<Shape> hidden_shape(const Graph& graph, const Op& op) {
  if (op.type != "slice_by_index" || op.outputs.empty() || !op.input("x") ||
      graph.function[op.outputs.at(0)].type.is_static() ||
      !graph.function[op.input("x").value()].type.is_static()) {
    return std::nullopt;
  }
  const auto is_set = [&](std::string_view mask, size_t axis) {
    const Ints flags = graph.integers(op, mask);
    return axis < flags.size() && flags[axis] != 0;
  };
  const std::vector<Position> begins = bounds_of(graph, op, "begin");
  const std::vector<Position> ends = bounds_of(graph, op, "end");
  if (begins.empty() || ends.empty() ||
      std::ranges::any_of(graph.integers(op, "stride"), [](int64_t step) { return step != 1; })) {
    return std::nullopt;
  }
  Shape shape = graph.shape(op, "x");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Position end = is_set("end_mask", axis) ? Position{{}, shape[axis]} : ends[axis];
    const int64_t length = end.offset - begins[axis].offset;
    const bool is_moved =
        is_set("begin_mask", axis) && (begins[axis].base || begins[axis].offset != 0);
    if (end.base != begins[axis].base || length <= 0 || length > shape[axis] || is_moved ||
        is_set("squeeze_mask", axis)) {
      return std::nullopt;
    }
    shape[axis] = length;
  }
  return shape;
}

}  // namespace

bool has_slice_to_size(const Function& function) {
  const Graph graph(function);
  return std::ranges::any_of(function.body.ops,
                             [&](const Op& op) { return hidden_shape(graph, op).has_value(); });
}

int size_slices(Function& function) {
  const Graph graph(function);
  std::set<ValueId> changed;
  int slices = 0;
  rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    bool is_affected = false;
    for_each_operand(op, [&](ValueId id) { is_affected = is_affected || changed.contains(id); });
    const auto is_open = [&](ValueId id) { return !function[id].type.is_static(); };
    Vars results;
    if (const std::optional<Shape> shape = hidden_shape(graph, op)) {
      results = {builder.op("slice_by_size", {{"x", operand(builder, op, "x")},
                                              {"begin", operand(builder, op, "begin")},
                                              {"size", *shape}})};
      ++slices;
    } else if (is_affected && op.type == "shape" && !is_open(*op.input("x"))) {
      results = {builder.constant(int_vector(operand(builder, op, "x").shape()))};
    } else if (is_affected && op.blocks.empty() &&
               (std::ranges::any_of(op.outputs, is_open) ||
                (op.outputs.size() == 1 && function[op.outputs[0]].type.dtype == DType::I32))) {
      results = builder.results(op.type, arguments_of(builder, op));
    } else {
      return std::nullopt;
    }
    changed.insert(op.outputs.begin(), op.outputs.end());
    return results;
  });
  return slices;
}

}  // namespace aneroid::passes
