#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_computed_range(Subject& subject) {
  const Ops ops = subject.ops({"range_1d"}, [&](const Op& op) {
    return !subject.graph.is_constant(op, "start") && !subject.graph.is_constant(op, "end") &&
           std::ranges::any_of(subject.graph.uses.users(op.outputs[0]),
                               [](const Op* user) { return user->type == "concat"; });
  });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} is a range with computed ends that is joined to another, as "
                               "in a roll along a flexible axis, which is reported to fail.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule computed_range() {
  return {
      .id = "computed-range",
      .title = "A roll along a flexible axis is made of ranges",
      .explanation =
          "coremltools lowers `torch.roll` along a flexible axis to two `range_1d` ops, a `concat` "
          "and a `gather`. That is reported to fail in `range_1d` on a device. The cause is "
          "unknown.",
      .remedy = "Roll with two slices and `torch.cat`. That is not confirmed.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2838"},
      .check = check_computed_range,
  };
}

}  // namespace aneroid::rules
