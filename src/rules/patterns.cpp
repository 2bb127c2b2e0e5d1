#include "rules/patterns.h"

#include "support/error.h"

namespace aneroid {
namespace {

/// Bounds the work for each question, so that a long chain of moves cannot make a check quadratic.
constexpr int kLongestChain = 16;

ValueId before(const Graph& graph, ValueId id, std::initializer_list<std::string_view> types) {
  for (int step = 0; step < kLongestChain; ++step) {
    const Op* op = graph.uses.producer(id);
    const auto x = op != nullptr && is_one_of(*op, types) ? op->input("x") : std::nullopt;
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
  return before(graph, id, {"cast", "identity"});
}

ValueId before_moves(const Graph& graph, ValueId id) {
  return before(graph, id,
                {"cast", "identity", "reshape", "squeeze", "expand_dims", "transpose", "tile"});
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

}  // namespace aneroid
