#include "passes/passes.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_runtime_slice(Subject& subject) {
  const Ops ops = subject.blocked_by(Obstacle::RuntimeSlice);
  if (ops.empty()) {
    return;
  }
  const Detour detour = detour_of(subject, ops);
  Finding& finding = report_detour(
      subject, ops, detour,
      fmt::format("{} slices at a position computed at run time, which only the CPU can do.",
                  subject.name(*ops[0])));
  if (detour.interruptions > 0) {
    finding.severity = Severity::Warning;
  }
}

Repair sizing() {
  return {.purpose = Repair::Purpose::Speed,
          .stage = Repair::Stage::Speed,
          .apply =
              [](const RepairContext& context) {
                return done_to(size_slices(context.edit()),
                               "gave slices at run-time positions their fixed sizes");
              },
          .suits =
              [](const Model& model, const Finding& finding) {
                return has_slice_to_size(function_at(model, finding.site));
              }};
}

}  // namespace

Rule runtime_slice() {
  return {
      .id = "runtime-slice",
      .title = "A slice's bounds are computed at run time",
      .explanation =
          "Such a slice runs only on the CPU. Core ML plans in program order, so one in the "
          "middle of a program stops the Neural Engine, takes its neighbours along and starts the "
          "engine again. The usual case is a table of rotary embeddings sliced at the current "
          "position. At the start of a program it costs little, and is a note.",
      .remedy = "Slice before the first layer, or pass the slice as an input.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/8445", sources::kDispatchStudy,
                  "https://github.com/smpanaro/more-ane-transformers"},
      .check = check_runtime_slice,
      .repairs = {sizing(), hoisting()},
  };
}

}  // namespace aneroid::rules
