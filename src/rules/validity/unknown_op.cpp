#include "rules/catalogue.h"
#include "rules/validity/problems.h"

namespace aneroid::rules {
namespace {

void check_unknown_op(Subject& subject) {
  report_problems(subject, Problem::Kind::UnknownOp);
}

}  // namespace

Rule unknown_op() {
  return {
      .id = "unknown-op",
      .title = "Aneroid does not know an op",
      .explanation =
          "The op is newer than Aneroid, or is a custom layer. It is carried through untouched, "
          "its types are not checked, and it is forecast to run on the CPU, as custom layers "
          "always do.",
      .remedy = "Check this op on a device.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kMilOps},
      .check = check_unknown_op,
  };
}

}  // namespace aneroid::rules
