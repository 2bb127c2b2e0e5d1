#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_slow_topk(Subject& subject) {
  double ms = 0;
  const Ops ops = subject.eligible_ops({"topk"}, [&](const Op& op) {
    const OpForecast& entry = subject.forecast_of(op);
    ms += entry.unit == Unit::Ane ? entry.ms : 0;
    return entry.unit == Unit::Ane;
  });
  if (is_real_cost(subject, ms)) {
    subject
        .report(ops,
                fmt::format("{} selects from {} on the Neural Engine.{} Forecast: about {}.",
                            subject.name(*ops[0]), to_string(subject.graph.shape(*ops[0], "x")),
                            likewise(ops.size()), format_ms(ms)))
        .cost_ms = ms;
  }
}

}  // namespace

Rule slow_topk() {
  return {
      .id = "slow-topk",
      .title = "`topk` is slow on the Neural Engine",
      .explanation =
          "An M4 accepts `topk` and then takes 6 to 10 ms over a million elements, about 200 "
          "times what the planner expects. An M3 Pro left it on the CPU.",
      .remedy = "Return the scores, and select in the app.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kDispatchStudy, "https://github.com/roboflow/rf-detr/pull/1495"},
      .check = check_slow_topk,
  };
}

}  // namespace aneroid::rules
