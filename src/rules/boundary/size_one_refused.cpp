
#include <algorithm>

#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// Whether `range` has the lower bound that PyTorch records for any dynamic size.
bool starts_at_two(const SizeRange& range) {
  return range.lower == 2 && range.upper != 2;
}

void check_size_one_refused(Subject& subject) {
  std::vector<const Feature*> inputs;
  for (const Feature& input : subject.function.signature.inputs) {
    if (!subject.calls.empty() && std::ranges::any_of(input.ranges, starts_at_two)) {
      inputs.push_back(&input);
    }
  }
  if (!inputs.empty()) {
    subject.report({}, fmt::format("`{}` is described as {}. The method takes a size of 1 too, and "
                                   "Core ML then refuses the call.{}",
                                   inputs[0]->name, inputs[0]->allowed_shapes(),
                                   likewise(inputs.size(), "input")));
  }
}

std::string allow_size_one(const RepairContext& context) {
  for (Feature& input : context.edit().signature.inputs) {
    for (SizeRange& range : input.ranges) {
      range.lower = starts_at_two(range) ? 1 : range.lower;
    }
  }
  return "described the dynamic sizes as starting at 1";
}

}  // namespace

Rule size_one_refused() {
  return {
      .id = "size-one-refused",
      .title = "A dynamic size is described as starting at 2",
      .explanation =
          "PyTorch reasons about a dynamic size as if it were at least 2, and runs 1 as well. The "
          "stock export copies that 2 into Core ML's description. ExecuTorch checks only upper "
          "bounds, so a batch of 1 reaches Core ML, which enforces both.",
      .remedy = "Never pass a size of 1, or pad it to 2.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::AppleDocumented,
      .sources =
          {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/flexible-inputs.md",
           sources::kDelegate},
      .check = check_size_one_refused,
      .repairs = {{.purpose = Repair::Purpose::Change, .apply = allow_size_one}},
  };
}

}  // namespace aneroid::rules
