#include <algorithm>

#include "analysis/layers.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

constexpr size_t kMany = 8;
/// A piece with this many bytes of weights takes several times as long as its launch.
constexpr double kLargePiece = 50e6;

void check_many_partitions(Subject& subject) {
  for (const DelegateCall& call : subject.calls) {
    const Method& method = *call.method;
    const auto is_core_ml = [&](const Instruction& step) {
      return step.kind == Instruction::Kind::Delegate && method.delegates[step.target].is_core_ml();
    };
    // Said once for a method, at its first program.
    if (&*std::ranges::find_if(method.instructions, is_core_ml) !=
        &method.instructions[call.site.instruction]) {
      continue;
    }
    const size_t small = std::ranges::count_if(method.delegates, [&](const Delegate& delegate) {
      return delegate.is_core_ml() &&
             weight_bytes(subject.model.programs[delegate.program].function(delegate.function)) <
                 kLargePiece;
    });
    if (small >= kMany) {
      const double ms = (small - 1) * subject.target.chip->dispatch_ms;
      subject
          .report({}, fmt::format("Method `{}` calls {} small Core ML programs, each with its own "
                                  "launch and copies.",
                                  method.name, small))
          .cost_ms = ms;
    }
  }
}

}  // namespace

Rule many_partitions() {
  return {
      .id = "many-partitions",
      .title = "A method is cut into many Core ML programs",
      .explanation =
          "Each op that the partitioner leaves to the host cuts the model in two, and each piece "
          "pays for its own launch and copies. A model in 14 pieces, cut at each reflecting pad, "
          "is reported to have taken 43.5 ms. Pieces large enough to repay their launch are not "
          "counted, since cutting a large model by layers is cheap.",
      .remedy = "Rewrite the ops between the pieces so that Core ML takes them.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/microsoft/onnxruntime/issues/28022"},
      .check = check_many_partitions,
  };
}

}  // namespace aneroid::rules
