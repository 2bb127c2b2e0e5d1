#include <algorithm>
#include <cmath>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// Times this, a token id of 17 bits is past int32.
constexpr double kLargeFactor = 1 << 14;

/// Whether `id` is an input or a state, apart from casts, moves and small offsets.
bool is_unbounded(const Graph& graph, ValueId id, int steps) {
  id = before_moves(graph, id);
  const Op* op = graph.uses.producer(id);
  if (op == nullptr || op->type == "read_state") {
    return !graph.uses.is_constant(id) && is_integer(graph.function[id].type.dtype);
  }
  bool found = false;
  if (steps > 0 && (has_trait(*op, kSlices | kJoins) || is_one_of(*op, {"add", "sub", "mul"}))) {
    for (const std::string_view data : {"x", "y", "values"}) {
      for (const ValueId source : op->arguments(data)) {
        found = found || is_unbounded(graph, source, steps - 1);
      }
    }
  }
  return found;
}

/// The largest constant factor of an int32 product of which the other side has no known bound.
double factor_of(const Graph& graph, const Op& op) {
  constexpr int kFurthest = 4;
  double largest = 0;
  for (const auto& [constant, other] : {std::pair{"x", "y"}, {"y", "x"}}) {
    if (dtype_of(graph, op, constant) == DType::I32 && graph.is_constant(op, constant) &&
        op.input(other) && is_unbounded(graph, *op.input(other), kFurthest)) {
      for (const double factor : small_constant(graph, *op.input(constant))) {
        largest = std::max(largest, std::abs(factor));
      }
    }
  }
  return largest;
}

bool takes_int64(const DelegateCall& call) {
  return std::ranges::any_of(call.inputs, [&](const BoundArgument& input) {
    const HostValue& value = call.host(input);
    return value.is_tensor() && dtype_of_scalar_type(value.tensor.scalar_type) == DType::I64;
  });
}

void check_int32_overflow(Subject& subject) {
  const Ops ops = subject.ops(
      {"mul"}, [&](const Op& op) { return factor_of(subject.graph, op) > kLargeFactor; });
  // Where a method passes int32 itself, PyTorch wraps in the same way.
  if (!ops.empty() && (subject.calls.empty() || std::ranges::any_of(subject.calls, takes_int64))) {
    const double factor = factor_of(subject.graph, *ops[0]);
    subject.report(ops, fmt::format("{} multiplies an input by {} in int32, so the result wraps "
                                    "once that input passes {}.{}",
                                    subject.name(*ops[0]), factor, std::floor(INT32_MAX / factor),
                                    likewise(ops.size())));
  }
}

}  // namespace

Rule int32_overflow() {
  return {
      .id = "int32-overflow",
      .title = "An integer product can pass int32",
      .explanation =
          "Core ML's widest integer is int32, where PyTorch computes in int64. A product of an "
          "input and a large constant, as in a hash of token ids, wraps without a word. Only such "
          "products are looked for.",
      .remedy =
          "Take a remainder by a constant below 2^30 straight after the products, which `aneroid "
          "compile` then applies to each step; or compute the value in the app.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {sources::kMilOps},
      .check = check_int32_overflow,
  };
}

}  // namespace aneroid::rules
