#include "rules/catalogue.h"
#include "rules/patterns.h"

namespace aneroid::rules {
namespace {

bool is_of_booleans(const Graph& graph, const Op& op) {
  return dtype_of(graph, op, "x") == DType::Bool;
}

void check(Subject& subject) {
  const Ops ops = subject.eligible_ops(
      {"tile"}, [&](const Op& op) { return is_of_booleans(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} tiles booleans, which is reported to fail the Neural "
                                    "Engine's plan for the whole model.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule bool_tile() {
  return {
      .id = "bool-tile",
      .title = "A boolean tensor is tiled",
      .explanation =
          "On an M2 under macOS 26.5, one `tile` of booleans made the Neural Engine's plan fail "
          "for the whole model. It was logged by one user of the mobius tools.",
      .remedy = "Keep masks in fp16, and broadcast instead of tiling.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kMobius},
      .check = check,
  };
}

}  // namespace aneroid::rules
