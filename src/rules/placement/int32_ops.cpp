#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_int32_ops(Subject& subject) {
  report_if_costly(subject, blocked_on_their_own(subject, Obstacle::Integers));
}

}  // namespace

Rule int32_ops() {
  return {
      .id = "int32-ops",
      .title = "Integer arithmetic runs on the CPU",
      .explanation =
          "Any op that reads or writes an int32 tensor is refused by the Neural Engine, casts "
          "included. coremltools adds such a chain before each lookup, to handle negative "
          "indices. At the start of a program it costs little; in the middle it stops the engine.",
      .remedy = "Do index arithmetic in the app or before the first layer.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {sources::kDispatchStudy, sources::kAneGuide},
      .check = check_int32_ops,
      .repairs = {hoisting(), engine_forms()},
  };
}

}  // namespace aneroid::rules
