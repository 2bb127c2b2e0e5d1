#include "rules/catalogue.h"
#include "rules/validity/problems.h"

namespace aneroid::rules {
namespace {

void check_bad_arguments(Subject& subject) {
  report_problems(subject, Problem::Kind::BadArguments);
}

}  // namespace

Rule bad_arguments() {
  return {
      .id = "bad-arguments",
      .title = "An op's arguments are missing or do not fit together",
      .explanation =
          "The op lacks a required parameter, has one that MIL does not define, or has arguments "
          "whose shapes or dtypes contradict each other. Core ML checks these when it parses the "
          "program.",
      .remedy =
          "Export again. If a tool edited the program after coremltools, report the op to its "
          "authors.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kMilOps},
      .check = check_bad_arguments,
  };
}

}  // namespace aneroid::rules
