// PyTorch's `expand` and `transpose` are free views, so models use them where nothing needs to
// move. In MIL each is a copy.
#include <algorithm>

#include "ane/support.h"
#include "ops/slicing.h"
#include "passes/building.h"
#include "passes/passes.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

/// A `transpose` that moves only axes of size 1 is a `reshape`.
Replacement without_transpose(Builder& builder, const Graph& graph, const Op& op) {
  const Var x = operand(builder, op, "x");
  Ints order = graph.integers(op, "perm");
  std::ranges::transform(order, order.begin(),
                         [&](int64_t axis) { return axis_in(axis, x.rank()); });
  std::erase_if(order, [&](int64_t axis) { return x.shape()[axis] == 1; });
  return x.type().is_static() && std::ranges::is_sorted(order)
             ? Replacement(Vars{reshape(x, dims(graph.result_shape(op)))})
             : std::nullopt;
}

/// What `id` repeats, if it is made by a `tile` that only broadcasts.
std::optional<ValueId> before_broadcast(const Graph& graph, ValueId id) {
  const Op* tile = graph.uses.producer(id, "tile");
  const auto broadcasts = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  return tile != nullptr && graph.function[id].type.is_static() &&
                 std::ranges::equal(graph.shape(*tile, "x"), graph.shape(id), broadcasts)
             ? tile->input("x")
             : std::nullopt;
}

/// An op on two tensors broadcasts one of them itself, if the other has the whole shape.
Replacement without_tile(Builder& builder, const Graph& graph, const Op& op) {
  for (const auto& [own, other] : {std::pair{"y", "x"}, {"x", "y"}}) {
    const std::optional<ValueId> source = before_broadcast(graph, *op.input(own));
    if (source && operand(builder, op, other).shape() == graph.result_shape(op)) {
      std::vector<Given> arguments = arguments_of(builder, op);
      set_argument(arguments, {own, builder[*source]});
      return builder.results(op.type, arguments);
    }
  }
  return std::nullopt;
}

/// Slices of one tensor that are joined again along their axis, as in a roll, are one `gather`.
/// That is also coremltools' form, and copies once in place of twice.
Replacement without_slices(Builder& builder, const Graph& graph, const Op& op) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): building moves the types.
  const Shape shape = graph.result_shape(op);
  const int axis = axis_in(graph.integer(op, "axis", 0), static_cast<int>(shape.size()));
  const int64_t step = ops::View::of(shape).strides.at(axis);
  std::optional<ValueId> source;
  Ints places;
  for (const ValueId id : op.arguments("values")) {
    const Op* part = graph.uses.producer(id, "slice_by_index");
    if (part == nullptr || source.value_or(*part->input("x")) != part->input("x") ||
        graph.function[*part->input("x")].type.shape != shape ||
        !graph.function[id].type.is_static() || !graph.is_constant(*part, "begin") ||
        !graph.is_constant(*part, "end") || graph.uses.users(id).size() > 1) {
      return std::nullopt;
    }
    source = part->input("x");
    const ops::View view = ops::sliced_view(OpCall(graph.function, *part));
    if (view.strides != ops::View::of(shape).strides) {
      return std::nullopt;
    }
    std::ranges::copy(iota(view.offset / step, view.offset / step + view.shape[axis]),
                      std::back_inserter(places));
  }
  // A small copy stays on the chip either way.
  const bool gains =
      graph.bytes(op.outputs[0]) > kOnChipBytes && graph.integer(op, "interleave", 0) == 0;
  return gains
             ? Replacement(Vars{gather(
                   builder[source.value()], axis,
                   builder.constant(Tensor::from_ints(DType::I32, {std::ssize(places)}, places)))})
             : std::nullopt;
}

}  // namespace

int drop_copies(Function& function) {
  const Graph graph(function);
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    if (op.type == "transpose" && graph.is_constant(op, "perm")) {
      return without_transpose(builder, graph, op);
    }
    if (op.type == "concat" && builder[op.outputs[0]].type().is_static()) {
      return without_slices(builder, graph, op);
    }
    const bool is_binary = has_trait(op, kElementwise) && op.input("x") && op.input("y");
    return is_binary ? without_tile(builder, graph, op) : std::nullopt;
  });
}

}  // namespace aneroid::passes
