#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_runtime_gather(Subject& subject) {
  report_if_costly(subject, subject.blocked_by(Obstacle::RuntimeIndices));
}

}  // namespace

Rule runtime_gather() {
  return {
      .id = "runtime-gather",
      .title = "A lookup's indices are computed at run time",
      .explanation =
          "`gather` runs on the Neural Engine with constant indices, and by one report with "
          "uint16 ones. With int32 or int16 indices, as in an embedding, it runs on the CPU.",
      .remedy = "Look up before the first layer, where it costs no hand-over, or in the app.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {sources::kDispatchStudy},
      .check = check_runtime_gather,
      .repairs = {hoisting(), engine_forms()},
  };
}

}  // namespace aneroid::rules
