#include <algorithm>
#include <cmath>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"
#include "support/small_floats.h"

namespace aneroid::rules {
namespace {

bool is_shifted(const Graph& graph, const Op& op) {
  const Op* difference = producer_of(graph, op, "x", "sub");
  const auto shift = difference != nullptr ? difference->input("y") : std::nullopt;
  return shift && graph.uses.producer(before_moves(graph, *shift), "reduce_max") != nullptr;
}

void check_logsumexp_overflow(Subject& subject) {
  constexpr double kLargestHalf = 65504;
  const Graph& graph = subject.graph;
  const Ops ops = subject.eligible_ops({"reduce_log_sum_exp"}, [&](const Op& op) {
    return is_half(graph, op) && !is_shifted(graph, op);
  });
  if (ops.empty()) {
    return;
  }
  const double terms = std::max(Graph::product(graph.shape(*ops[0], "x")) /
                                    std::max(Graph::product(graph.result_shape(*ops[0])), 1.0),
                                1.0);
  subject.report(ops,
                 fmt::format("{} sums {:.0f} exponentials in fp16, which overflows on the Neural "
                             "Engine once they are all above {:.1f}, or one is above 11.1.{}",
                             subject.name(*ops[0]), terms, std::log(kLargestHalf / terms),
                             likewise(ops.size())));
}

std::string apply_to_log_sum_exp(const RepairContext& context) {
  return done_to(
      context.rewrite_named([&](Builder& builder, const Graph& graph, const Op& op) -> Replacement {
        const Var x = operand(builder, op, "x");
        Ints axes = graph.integers(op, "axes");
        axes = axes.empty() ? iota(0, x.rank()) : axes;
        const Var kept = safe_log_sum_exp(x, axes);
        return Vars{graph.integer(op, "keep_dims", 0) != 0
                        ? kept
                        : builder.op("squeeze", {{"x", kept}, {"axes", axes}})};
      }),
      "subtracted the maximum before summing exponentials");
}

}  // namespace

Rule logsumexp_overflow() {
  return {
      .id = "logsumexp-overflow",
      .title = "`logsumexp` overflows on the Neural Engine",
      .explanation =
          "The Neural Engine sums the exponentials in fp16 without first subtracting the maximum. "
          "Once the sum passes 65504 the result falls to 0.",
      .remedy = "Subtract the maximum first, and add it to the result.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2690"},
      .check = check_logsumexp_overflow,
      .repairs = {{.grade = RepairGrade::Rounding, .apply = apply_to_log_sum_exp}},
  };
}

}  // namespace aneroid::rules
