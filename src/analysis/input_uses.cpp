#include "analysis/input_uses.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/patterns.h"

namespace aneroid {
namespace {

/// What `op` itself shows of its argument `parameter`.
InputUse own_use(const Graph& graph, const Op& op, std::string_view parameter) {
  if (parameter == "indices") {
    return {.bound = indexed_length(graph, op), .is_position = has_trait(op, kScatters)};
  }
  if (parameter != "x" && parameter != "y") {
    return {.is_position = parameter == "begin"};
  }
  const std::string_view other = parameter == "x" ? "y" : "x";
  const std::optional<double> number = scalar_of(graph, op, other);
  const DType result = graph.function[op.outputs[0]].type.dtype;
  const bool is_tested = (op.type == "cast" && result == DType::Bool) ||
                         (is_one_of(op, {"equal", "not_equal"}) && (number == 0 || number == 1));
  const bool weighs = op.type == "mul" && is_float(result) && !graph.is_constant(op, other);
  const double divisor = op.type == "mul" ? 1 / number.value_or(1) : number.value_or(1);
  return {.is_position = is_one_of(op, {"sin", "cos"}),
          .is_mask = is_tested || weighs || (op.type == "sub" && parameter == "y" && number == 1),
          .is_positive = is_one_of(op, {"log", "sqrt", "rsqrt"}),
          .is_pixel = is_one_of(op, {"mul", "real_div"}) && std::abs(divisor - 255) < 0.5};
}

/// What of `use`, that of the result of `op`, also holds for its argument `id`.
InputUse inherited_use(const Graph& graph, const Op& op, ValueId id, const InputUse& use) {
  const DType dtype = graph.function[id].type.dtype;
  if (op.type == "shape" || id == op.input("indices") || id == op.input("cond") ||
      (dtype == DType::Bool && !is_float(graph.function[op.outputs[0]].type.dtype))) {
    return {};
  }
  if (has_trait(op, kMovesData | kCasts)) {
    return use;
  }
  const bool is_affine = is_one_of(op, {"add", "mul", "real_div", "matmul"}) &&
                         (graph.is_constant(op, "x") || graph.is_constant(op, "y"));
  const bool is_whole = is_integer(dtype);
  return {.bound = is_whole ? use.bound : std::nullopt,
          .is_position = use.is_position && (is_whole || is_affine),
          .is_positive = use.is_positive && is_affine && op.type != "matmul",
          .is_returned = use.is_returned && is_whole};
}

}  // namespace

void InputUse::merge(const InputUse& other) {
  bound = other.bound ? std::min(*other.bound, bound.value_or(*other.bound)) : bound;
  is_position |= other.is_position;
  is_mask |= other.is_mask;
  is_positive |= other.is_positive;
  is_pixel |= other.is_pixel;
  is_returned |= other.is_returned;
}

std::optional<int64_t> indexed_length(const Graph& graph, const Op& op) {
  if (!has_trait(op, kGathers | kScatters) || graph.is_constant(op, "indices")) {
    return std::nullopt;
  }
  const Shape& table = graph.shape(op, op.input("data") ? "data" : "x");
  const auto rank = std::ssize(table);
  const int64_t axis = graph.integer(op, "axis", 0);
  if (axis < -rank || axis >= rank) {
    return std::nullopt;
  }
  const int64_t depth =
      op.type.ends_with("_nd")
          ? std::clamp<int64_t>(Graph::from_end(graph.shape(op, "indices"), 1), 1, rank)
          : 0;
  return depth > 0 ? *std::min_element(table.begin(), table.begin() + depth)
                   : table[(axis + rank) % rank];
}

std::vector<InputUse> input_uses(const Graph& graph) {
  const Function& function = graph.function;
  std::vector<InputUse> uses(function.values.size());
  const auto use_of = [&](ValueId id) -> InputUse& { return uses[static_cast<size_t>(id)]; };
  for (const ValueId id : function.body.outputs) {
    use_of(id).is_returned = is_integer(function[id].type.dtype);
  }
  for (const Op& op : std::views::reverse(function.body.ops)) {
    if (!op.blocks.empty()) {
      for_each_operand(op, [&](ValueId id) { use_of(id).is_returned = true; });
    }
    for (const Argument& argument : op.inputs) {
      for (const ValueId id : argument.values) {
        if (!op.outputs.empty() && !graph.uses.is_constant(id)) {
          use_of(id).merge(own_use(graph, op, argument.name));
          use_of(id).merge(inherited_use(graph, op, id, use_of(op.outputs[0])));
        }
      }
    }
  }
  return uses;
}

}  // namespace aneroid
