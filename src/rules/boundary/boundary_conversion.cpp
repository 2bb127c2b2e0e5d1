#include "ane/method_forecast.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check(Subject& subject) {
  if (subject.calls.empty()) {
    return;
  }
  const DelegateCall& call = subject.calls[0];
  const double ms =
      conversion_ms(*call.method, call.site.instruction, subject.function, *subject.target.chip);
  if (is_real_cost(subject, ms)) {
    subject
        .report({}, fmt::format("Method `{}` passes or receives tensors in other dtypes than the "
                                "program's. Forecast: about {} of copying per call.",
                                call.method->name, format_ms(ms)))
        .cost_ms = ms;
  }
}

}  // namespace

Rule boundary_conversion() {
  return {
      .id = "boundary-conversion",
      .title = "The delegate converts large tensors on every call",
      .explanation =
          "The delegate hands Core ML a tensor's own memory when their dtypes agree. Otherwise it "
          "copies, for most pairs of dtypes in a loop over single elements. For caches this can "
          "be a large part of a call.",
      .remedy = "Give the method the dtypes that the program has, usually fp16.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate, "https://github.com/smpanaro/coreml-llm-cli"},
      .check = check,
  };
}

}  // namespace aneroid::rules
