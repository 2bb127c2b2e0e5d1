#include "rules/catalogue.h"
#include "rules/validity/problems.h"

namespace aneroid::rules {
namespace {

void check_constant_length(Subject& subject) {
  Ops ops;
  for_each_op(subject.function.body, [&](const Op& op) {
    if (has_damaged_constant(subject.function, op)) {
      ops.push_back(&op);
    }
  });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} has a constant whose data is not as long as its type says.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule constant_length() {
  return {
      .id = "constant-length",
      .title = "A constant's data does not match its declared shape",
      .explanation =
          "The program holds more or fewer bytes for a constant than its dtype and shape call "
          "for. One third-party emitter does this for packed palette indices, which it declares "
          "by their unpacked count. Aneroid cannot run such a program, and what Core ML does with "
          "it is not on record.",
      .remedy = "Export again, and report the op to the authors of the tool that wrote it.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/mlmodel/format/MIL.proto"},
      .check = check_constant_length,
  };
}

}  // namespace aneroid::rules
