#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_last_axis_transpose(Subject& subject) {
  const Ops ops = subject.eligible_ops({"transpose"}, [&](const Op& op) {
    return subject.forecast_of(op).unit == Unit::Ane && moves_last_axis(subject.graph, op);
  });
  double ms = 0;
  for (const Op* op : ops) {
    ms += subject.forecast_of(*op).ms;
  }
  if (is_real_cost(subject, ms)) {
    subject
        .report(ops,
                fmt::format("{} moves the last axis of {}.{} Forecast: {} per call.",
                            subject.name(*ops[0]), to_string(subject.graph.shape(*ops[0], "x")),
                            likewise(ops.size()), roughly(ms)))
        .cost_ms = ms;
  }
}

}  // namespace

Rule last_axis_transpose() {
  return {
      .id = "last-axis-transpose",
      .title = "Transposes of the last axis take real time",
      .explanation =
          "The Neural Engine holds the last axis of a tensor in padded rows, so moving that axis "
          "copies the tensor. Apple advises against it, and its DistilBERT, rewritten with tensors "
          "of [batch, channels, 1, tokens] among other changes, ran up to 10 times faster. It is "
          "reported only where the copies are forecast to take a twentieth of a call.",
      .remedy =
          "Keep tensors as [batch, channels, 1, tokens], with 1x1 convolutions for projections "
          "and attention head by head.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources = {sources::kAppleRules, "https://github.com/apple/ml-ane-transformers"},
      .check = check_last_axis_transpose,
      .repairs = {{.grade = RepairGrade::Rounding,
                   .purpose = Repair::Purpose::Speed,
                   .stage = Repair::Stage::Order,
                   .apply =
                       [](const RepairContext& context) {
                         return done_to(
                             has_blocks(context.function()) ? 0 : channels_first(context.edit()),
                             "kept channels first");
                       }}},
  };
}

}  // namespace aneroid::rules
