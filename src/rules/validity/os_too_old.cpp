#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_os_too_old(Subject& subject) {
  const Target& target = subject.target;
  const int needed = static_cast<int>(subject.function.opset());
  if (!target.or_later && needed > target.os && subject.function.opset() != Opset::Future) {
    subject.report({}, fmt::format("The program's opset, {}, needs {}, so it does not load on {}.",
                                   subject.function.opset_name, os_name(needed, *target.chip),
                                   os_name(target.os, *target.chip)));
  }
}

}  // namespace

Rule os_too_old() {
  return {
      .id = "os-too-old",
      .title = "The program needs a later OS than the one asked for",
      .explanation = "A program loads only on the release that brought its opset, or a later one.",
      .remedy = "Export with a lower minimum deployment target.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::AppleDocumented,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/coremltools/__init__.py"},
      .check = check_os_too_old,
  };
}

}  // namespace aneroid::rules
