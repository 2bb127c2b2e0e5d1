#include "rules/numerics/square_overflow.h"

#include <algorithm>
#include <cmath>

#include "rules/catalogue.h"
#include "rules/patterns.h"

namespace aneroid {
namespace {

bool is_square(const Graph& graph, const Op& op) {
  return op.type == "square" || (op.type == "mul" && op.input("x") == op.input("y")) ||
         (op.type == "pow" && scalar_of(graph, op, "y") == 2.0);
}

/// Whether the values were divided, or scaled by less than 1, which is how overflow is avoided.
bool is_scaled_down(const Graph& graph, const Op& square) {
  const Op* product = producer_of(graph, square, "x", "mul");
  return producer_of(graph, square, "x", "real_div") != nullptr ||
         (product != nullptr && std::abs(scalar_of(graph, *product, "y").value_or(1)) < 1);
}

void check(Subject& subject) {
  Ops ops;
  std::ranges::transform(find_half_square_sums(subject.graph), std::back_inserter(ops),
                         &SquareSum::square);
  if (!ops.empty()) {
    subject.report(
        ops, fmt::format("{} squares in fp16 before a sum, which overflows for values above 256.{}",
                         subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

std::vector<SquareSum> find_half_square_sums(const Graph& graph) {
  std::vector<SquareSum> sums;
  for_each_op(graph.function.body, [&](const Op& op) {
    const auto x = is_one_of(op, {"reduce_mean", "reduce_sum"}) ? op.input("x") : std::nullopt;
    const Op* square = x ? graph.uses.producer(*x) : nullptr;
    if (square != nullptr && is_half(graph, *square) && is_square(graph, *square) &&
        !is_scaled_down(graph, *square)) {
      sums.push_back({square, &op});
    }
  });
  return sums;
}

Rule rules::square_overflow() {
  return {
      .id = "square-overflow",
      .title = "Squares are summed in fp16",
      .explanation =
          "An RMSNorm or a variance written as square and mean overflows in fp16 once an "
          "activation passes 256, and the cast to fp32 that PyTorch code puts before it is "
          "dropped at export. It degraded the text of Llama 3.2 1B. Whether it happens depends on "
          "the data, so it is a note; `aneroid verify` on real inputs decides.",
      .remedy =
          "Scale the values down before squaring, or use `layer_norm` over `x` joined with `-x`.",
      .severity = Severity::Note,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/pull/19523", sources::kCoreMlLlm},
      .check = check,
  };
}

}  // namespace aneroid
