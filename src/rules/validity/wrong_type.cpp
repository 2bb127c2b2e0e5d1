#include "rules/catalogue.h"
#include "rules/validity/problems.h"

namespace aneroid::rules {
namespace {

void check_wrong_type(Subject& subject) {
  report_problems(subject, Problem::Kind::WrongType);
}

}  // namespace

Rule wrong_type() {
  return {
      .id = "wrong-type",
      .title = "A result is declared with a type that its op cannot produce",
      .explanation =
          "Each op's result type follows from its arguments. A different declared type means that "
          "the converter inferred it wrongly, so later ops and the app were built for a tensor "
          "that the device will not produce.",
      .remedy =
          "Write the op another way in the model, for example with operands of equal rank, and "
          "export again.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kMilOps},
      .check = check_wrong_type,
  };
}

}  // namespace aneroid::rules
