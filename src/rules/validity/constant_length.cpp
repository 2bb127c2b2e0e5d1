#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// A reader leaves a constant without data only if its weight file is missing or its length is
/// wrong.
bool is_damaged(const LiteralPtr& literal) {
  return literal != nullptr && !literal->blob && !literal->encoded.empty() &&
         !literal->tensor.has_data();
}

void check(Subject& subject) {
  Ops ops;
  for_each_op(subject.function.body, [&](const Op& op) {
    bool has_one = op.type == "const" && !op.outputs.empty() &&
                   is_damaged(subject.function[op.outputs[0]].literal);
    has_one |= std::ranges::any_of(op.attributes, is_damaged, &Attribute::value);
    for (const Argument& argument : op.inputs) {
      has_one |= std::ranges::any_of(argument.values, [&](ValueId id) {
        return subject.function[id].name.empty() && is_damaged(subject.function[id].literal);
      });
    }
    if (has_one) {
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
      .check = check,
  };
}

}  // namespace aneroid::rules
