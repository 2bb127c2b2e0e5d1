#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool is_of_booleans(const Graph& graph, const Op& op) {
  return dtype_of(graph, op, "x") == DType::Bool;
}

void check_bool_tile(Subject& subject) {
  const Ops ops = subject.eligible_ops(
      {"tile"}, [&](const Op& op) { return is_of_booleans(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} tiles booleans, which is reported to fail the Neural "
                                    "Engine's plan for the whole model.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement numeric_tile(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var numbers = builder.op("tile", {{"x", cast(operand(builder, op, "x"), DType::F16)},
                                          {"reps", operand(builder, op, "reps")}});
  builder.refine(numbers, builder[op.outputs.at(0)].shape());
  return Vars{cast(numbers, DType::Bool)};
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
      .check = check_bool_tile,
      .repairs = {{.apply = replacing(numeric_tile, "tiled booleans as numbers")}},
  };
}

}  // namespace aneroid::rules
