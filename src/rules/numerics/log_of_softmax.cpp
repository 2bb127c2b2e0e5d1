#include "rules/catalogue.h"
#include "rules/patterns.h"

namespace aneroid::rules {
namespace {

bool takes_half_softmax(const Graph& graph, const Op& op) {
  // An epsilon that fp16 can hold keeps the logarithm finite.
  constexpr double kLeastHalf = 0x1p-24;
  const auto x = op.input("x");
  const Op* softmax = x ? graph.uses.producer(before_moves(graph, *x), "softmax") : nullptr;
  return softmax != nullptr && is_half(graph, *softmax) &&
         scalar_of(graph, op, "epsilon").value_or(0) < kLeastHalf;
}

void check(Subject& subject) {
  const Ops ops =
      subject.ops({"log"}, [&](const Op& op) { return takes_half_softmax(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} is the log of an fp16 softmax, which is minus infinity for "
                                    "classes more than about 17 below the best.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule log_of_softmax() {
  return {
      .id = "log-of-softmax",
      .title = "`log_softmax` is computed as the log of an fp16 softmax",
      .explanation =
          "coremltools lowers `log_softmax` to `softmax` and `log`. In fp16 a probability under "
          "6e-8 is 0, so every class more than about 17 below the best one gets minus infinity.",
      .remedy = "Write it as `x - max - log(sum(exp(x - max)))`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/issues/2728"},
      .check = check,
  };
}

}  // namespace aneroid::rules
