#include "analysis/patterns.h"
#include "passes/rescale_streams.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_stream_overflow(Subject& subject) {
  if (subject.ranges == nullptr) {
    return;
  }
  const Graph& graph = subject.graph;
  const Flow flow(graph);
  const Ops ops = subject.ops(kLayer | kElementwise | kReduces, [&](const Op& op) {
    return is_half(graph, op) && starts_large_stream(graph, flow, *subject.ranges, op);
  });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} reaches {:.0f}, which leaves too little room in fp16.{}",
                                    subject.name(*ops[0]),
                                    peak_in(*subject.ranges, subject.function.name_of(*ops[0])),
                                    likewise(ops.size())));
  }
}

std::string apply_to_streams(const RepairContext& context) {
  return done_to(rescale_streams(context.edit(), *context.ranges),
                 "held large values scaled down by a power of two");
}

}  // namespace

Rule stream_overflow() {
  return {
      .id = "stream-overflow",
      .title = "A value comes near the limit of fp16, or passes it",
      .explanation =
          "On the Neural Engine, a sum of products that reaches 32768 becomes infinite, and any "
          "other value does past 65504. A few channels of a transformer's residual stream often "
          "grow that large. Only a run shows this, so `fix` looks for it and `check` does not. It "
          "counts from 8192, to leave room for other inputs.",
      .remedy = "Scale the stream down, from the layers that write it to the norms that read it.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/751K/Apple-Neural-Engine-Microarchitecture-Study-M6",
                  "https://github.com/sbryngelson/ane-guide",
                  "https://github.com/huggingface/swift-transformers/issues/95"},
      .check = check_stream_overflow,
      .repairs = {{.grade = RepairGrade::Rounding, .apply = apply_to_streams}},
  };
}

}  // namespace aneroid::rules
