#include "analysis/patterns.h"

#include "support/error.h"

namespace aneroid {
namespace {

/// Bounds the work for each question, so that a long chain of moves cannot make a check quadratic.
constexpr int kLongestChain = 16;

ValueId before(const Graph& graph, ValueId id, Traits traits) {
  for (int step = 0; step < kLongestChain; ++step) {
    const Op* op = graph.uses.producer(id);
    const auto x = op != nullptr && (has_trait(*op, traits) || op->type == "identity")
                       ? op->input("x")
                       : std::nullopt;
    if (!x) {
      break;
    }
    id = *x;
  }
  return id;
}

}  // namespace

const Op* producer_of(const Graph& graph, const Op& op, std::string_view parameter,
                      std::string_view type) {
  const auto id = op.input(parameter);
  return id ? graph.uses.producer(*id, type) : nullptr;
}

ValueId before_casts(const Graph& graph, ValueId id) {
  return before(graph, id, kCasts);
}

ValueId before_moves(const Graph& graph, ValueId id) {
  return before(graph, id, kCasts | kReshapes | kRearranges);
}

bool is_nan_test(const Function& function, const Op& op) {
  const auto x = is_one_of(op, {"equal", "not_equal"}) ? op.input("x") : std::nullopt;
  return x && x == op.input("y") && is_float(function[*x].type.dtype);
}

const Op* summed_square(const Graph& graph, const Op& op) {
  const auto x = is_one_of(op, {"reduce_mean", "reduce_sum"}) ? op.input("x") : std::nullopt;
  const Op* square = x ? graph.uses.producer(*x) : nullptr;
  if (square == nullptr || !square->input("x") || !is_float(graph.function[*x].type.dtype)) {
    return nullptr;
  }
  const bool is_square = square->type == "square" ||
                         (square->type == "mul" && square->input("x") == square->input("y")) ||
                         (square->type == "pow" && scalar_of(graph, *square, "y") == 2.0);
  return is_square ? square : nullptr;
}

std::string_view masked_parameter(const Op& op) {
  if (op.type == "softmax") {
    return "x";
  }
  return op.type == "scaled_dot_product_attention" ? "attn_mask" : "";
}

bool carries_mask(const Op& op) {
  return (has_trait(op, kMovesData | kCasts) && !has_trait(op, kUsesState) && op.blocks.empty() &&
          op.outputs.size() == 1) ||
         is_one_of(op, {"add", "sub", "mul", "minimum"});
}

std::optional<DType> dtype_of(const Graph& graph, const Op& op, std::string_view parameter) {
  const auto id = op.input(parameter);
  return id ? std::optional(graph.function[*id].type.dtype) : std::nullopt;
}

bool is_half(const Graph& graph, const Op& op) {
  return !op.outputs.empty() && graph.function[op.outputs[0]].type.dtype == DType::F16;
}

std::vector<double> small_constant(const Graph& graph, ValueId id, int64_t most) {
  const Tensor* tensor = graph.function.constant(id);
  if (tensor == nullptr || !tensor->has_data() || tensor->dtype() == DType::String ||
      tensor->count() > most) {
    return {};
  }
  try {
    return tensor->to_reals();
  } catch (const Error&) {
    return {};  // It lies in a damaged weight file.
  }
}

std::optional<double> scalar_of(const Graph& graph, const Op& op, std::string_view parameter) {
  const auto id = op.input(parameter);
  const std::vector<double> values = id ? small_constant(graph, *id, 1) : std::vector<double>();
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

bool has_blocks(const Function& function) {
  return std::ranges::any_of(function.body.ops, [](const Op& op) { return !op.blocks.empty(); });
}

bool moves_last_axis(const Graph& graph, const Op& op) {
  const Shape order = op.type == "transpose" ? graph.integers(op, "perm") : Shape();
  return !order.empty() && order.back() != -1 && order.back() != std::ssize(order) - 1;
}

}  // namespace aneroid
