#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_no_inputs(Subject& subject) {
  if (subject.function.inputs.empty() && subject.function.opset() < Opset::Ios18) {
    subject.report({}, fmt::format("The function has no input, and is for iOS {}.",
                                   static_cast<int>(subject.function.opset())));
  }
}

}  // namespace

Rule no_inputs() {
  return {
      .id = "no-inputs",
      .title = "A function has no input before iOS 18",
      .explanation = "Core ML runs a model without inputs only from iOS 18.",
      .remedy = "Export for iOS 18, or give the model an input.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/issues/11719"},
      .check = check_no_inputs,
  };
}

}  // namespace aneroid::rules
