#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_dynamic_shape(Subject& subject) {
  report_if_costly(subject, blocked_on_their_own(subject, Obstacle::DynamicShape));
}

}  // namespace

Rule dynamic_shape() {
  return {
      .id = "dynamic-shape",
      .title = "A shape depends on the data",
      .explanation =
          "The Neural Engine runs only ops whose shapes are known when it compiles. Results that "
          "grow with the data also broke the plan of one whole model, which ran on the engine "
          "once its context was fixed.",
      .remedy = "Fix the shape at its largest, and mask what is not used.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/faqs.md",
                  "https://github.com/onnxsim/onnxsim/pull/1400"},
      .check = check_dynamic_shape,
  };
}

}  // namespace aneroid::rules
