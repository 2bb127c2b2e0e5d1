#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

constexpr int kFirstExact = 16;

bool starts_within_row(const Graph& graph, const Op& op) {
  const std::vector<int64_t> begin = graph.integers(op, "begin");
  const std::vector<int64_t> masked = graph.integers(op, "begin_mask");
  return is_half(graph, op) && !begin.empty() && begin.back() != 0 &&
         (masked.empty() || masked.back() == 0);
}

void check_slice_saturation(Subject& subject) {
  const Ops ops = subject.eligible_ops(
      kSlices, [&](const Op& op) { return starts_within_row(subject.graph, op); });
  if (!ops.empty() && subject.target.chip->generation < kFirstExact) {
    subject.report(ops, fmt::format("{} slices the last axis from an offset, which is reported to "
                                    "turn values above 4094 into infinity on the M1 and M2.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule slice_saturation() {
  return {
      .id = "slice-saturation",
      .title = "A slice of the last axis saturates on older chips",
      .explanation =
          "On the M1 and M2, a slice of the last axis that does not start at 0 turns magnitudes "
          "above 4094 into infinity. The M4 and M5 are exact, and the M3 is unmeasured. This was "
          "seen through private interfaces and not through Core ML, so it is a note.",
      .remedy = "If values can be that large, slice another axis.",
      .severity = Severity::Note,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {sources::kAneForge, sources::kAneGuide},
      .check = check_slice_saturation,
  };
}

}  // namespace aneroid::rules
