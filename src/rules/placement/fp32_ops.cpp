#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_fp32_ops(Subject& subject) {
  report_if_costly(subject, subject.blocked_by(Obstacle::WideFloats));
}

}  // namespace

Rule fp32_ops() {
  return {
      .id = "fp32-ops",
      .title = "fp32 arithmetic runs off the Neural Engine",
      .explanation =
          "The Neural Engine computes in fp16. A model converted at fp32 precision does not use "
          "it at all, and one fp32 constant is enough to promote an op. Casts of fp32 inputs and "
          "results are taken by an M4 under macOS 27, and were refused in 2024.",
      .remedy = "Convert with fp16 precision, and declare fp16 inputs and outputs.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources =
          {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/typed-execution.md",
           sources::kAppleRules},
      .check = check_fp32_ops,
      .repairs = {hoisting()},
  };
}

}  // namespace aneroid::rules
