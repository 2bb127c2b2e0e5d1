#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool has_large_factor(int64_t step) {
  for (const int64_t factor : {2, 3}) {
    while (step > 1 && step % factor == 0) {
      step /= factor;
    }
  }
  return step > 1;
}

bool is_awkward(const Graph& graph, const Op& op) {
  const std::vector<int64_t> strides = graph.integers(op, "strides");
  const bool is_palettized =
      producer_of(graph, op, "weight", decoder_for(Compression::Palette)) != nullptr;
  return std::ranges::any_of(
             strides,
             [&](int64_t step) { return has_large_factor(step) || (is_palettized && step > 2); }) ||
         std::ranges::any_of(graph.integers(op, "dilations"), has_large_factor);
}

void check_awkward_stride(Subject& subject) {
  const Ops ops =
      subject.eligible_ops({"conv"}, [&](const Op& op) { return is_awkward(subject.graph, op); });
  if (!ops.empty() && subject.forecast.ms_on(Unit::Ane) > 0) {
    subject.report(
        ops,
        fmt::format("{} has strides {} and dilations {}, which Apple advises against.{}",
                    subject.name(*ops[0]), to_string(subject.graph.integers(*ops[0], "strides")),
                    to_string(subject.graph.integers(*ops[0], "dilations")), likewise(ops.size())));
  }
}

}  // namespace

Rule awkward_stride() {
  return {
      .id = "awkward-stride",
      .title = "A stride or dilation is one that Apple advises against",
      .explanation =
          "Apple advises strides and dilations whose only prime factors are 2 and 3, and a stride "
          "of at most 2 with palettised kernels. Others still run on the Neural Engine, at a "
          "cost that is not published.",
      .remedy = "Factor it into steps of 2 and 3, which needs retraining.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources = {sources::kAppleRules},
      .check = check_awkward_stride,
  };
}

}  // namespace aneroid::rules
