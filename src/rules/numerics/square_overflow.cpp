
#include <algorithm>
#include <cmath>

#include "analysis/patterns.h"
#include "passes/passes.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// Whether the values were divided, or scaled by less than 1, which is how overflow is avoided.
bool is_scaled_down(const Graph& graph, const Op& square) {
  const Op* product = producer_of(graph, square, "x", "mul");
  return producer_of(graph, square, "x", "real_div") != nullptr ||
         (product != nullptr && std::abs(scalar_of(graph, *product, "y").value_or(1)) < 1);
}

void check_square_overflow(Subject& subject) {
  const Graph& graph = subject.graph;
  Ops ops;
  for (const Op* sum : subject.ops(kReduces)) {
    const Op* square = summed_square(graph, *sum);
    if (square != nullptr && is_half(graph, *square) && !is_scaled_down(graph, *square)) {
      ops.push_back(square);
    }
  }
  if (!ops.empty()) {
    subject.report(
        ops, fmt::format("{} squares in fp16 before a sum, which overflows for values above 256.{}",
                         subject.name(*ops[0]), likewise(ops.size())));
  }
}

std::string apply_rescale_squares(const RepairContext& context) {
  const auto is_wanted = [&](const Op& square, const Op&) {
    return std::ranges::binary_search(context.finding.ops, square.index);
  };
  return done_to(rescale_squares(context.edit(), is_wanted),
                 "scaled values down before squaring them");
}

}  // namespace

Rule square_overflow() {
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
      .check = check_square_overflow,
      .repairs = {{.grade = RepairGrade::Rounding, .apply = apply_rescale_squares}},
  };
}

}  // namespace aneroid::rules
