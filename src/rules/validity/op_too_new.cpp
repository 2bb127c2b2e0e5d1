#include "rules/catalogue.h"
#include "rules/validity/problems.h"

namespace aneroid::rules {
namespace {

void check_op_too_new(Subject& subject) {
  report_problems(subject, Problem::Kind::TooNew);
}

}  // namespace

Rule op_too_new() {
  return {
      .id = "op-too-new",
      .title = "An op is newer than the program's opset",
      .explanation =
          "A function names the opset that its ops come from. An op or parameter from a later one "
          "is refused at load, on every release.",
      .remedy = "Raise the minimum deployment target and export again.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kMilOps},
      .check = check_op_too_new,
  };
}

}  // namespace aneroid::rules
