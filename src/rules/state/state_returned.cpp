#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_state_returned(Subject& subject) {
  const Ops ops = subject.ops({"write_state"}, [&](const Op& op) {
    const auto data = op.input("data");
    return data && std::ranges::count(subject.function.body.outputs, *data) > 0;
  });
  if (!ops.empty()) {
    subject.report(
        ops,
        fmt::format(
            "`{}` is written to a state and also returned, which is reported to crash at load.{}",
            subject.function[*ops[0]->input("data")].name, likewise(ops.size(), "value")));
  }
}

}  // namespace

Rule state_returned() {
  return {
      .id = "state-returned",
      .title = "A value is both written to state and returned",
      .explanation =
          "A program that stores a tensor in a state and returns the same tensor is reported to "
          "crash Core ML at load.",
      .remedy = "Return a tensor computed from it, or pass the buffer as an input and an output.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/pull/2713"},
      .check = check_state_returned,
  };
}

}  // namespace aneroid::rules
