#include <cmath>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool has_default_epsilon(const Graph& graph, const Op& op) {
  constexpr double kDefault = 1e-4;
  const std::optional<double> epsilon =
      op.input("epsilon") ? scalar_of(graph, op, "epsilon") : kDefault;
  return epsilon && std::abs(*epsilon - kDefault) < kDefault / 100;
}

void check_reciprocal_epsilon(Subject& subject) {
  const Ops ops = subject.ops({"inverse"},
                              [&](const Op& op) { return has_default_epsilon(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} computes 1 / (x + 0.0001), which is 1% off at 0.01 and "
                                    "half the reciprocal at 0.0001.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule reciprocal_epsilon() {
  return {
      .id = "reciprocal-epsilon",
      .title = "A reciprocal adds 0.0001 first",
      .explanation =
          "coremltools 9.0 lowers `torch.reciprocal`, and so `1 / x`, to `inverse` with that op's "
          "default epsilon. The reciprocal of 0.001 becomes 909.",
      .remedy = "Divide a tensor of ones by `x`, or use a coremltools later than 9.1.dev1.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/pull/2773"},
      .check = check_reciprocal_epsilon,
  };
}

}  // namespace aneroid::rules
