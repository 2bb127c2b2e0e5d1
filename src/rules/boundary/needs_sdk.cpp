#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_needs_sdk(Subject& subject) {
  const Program& program = program_at(subject.model, subject.site);
  const bool is_multifunction = program.functions.size() > 1 && subject.site.function == 0;
  const bool has_state = std::ranges::any_of(subject.function.inputs, [&](ValueId id) {
    return subject.function[id].type.kind == Type::Kind::State;
  });
  if (!subject.calls.empty() && (is_multifunction || has_state)) {
    subject.report({},
                   fmt::format("It uses {}, which ExecuTorch has only if it was built with the "
                               "SDK of Xcode 16 or later. Its macOS wheels before 1.6 were not.",
                               has_state ? "Core ML state" : "a multifunction model"));
  }
}

}  // namespace

Rule needs_sdk() {
  return {
      .id = "needs-sdk",
      .title = "The file needs an ExecuTorch built with the iOS 18 SDK",
      .explanation =
          "ExecuTorch's delegate leaves out Core ML state and multifunction models when it is "
          "built with an SDK older than iOS 18 and macOS 15. Its macOS wheels 1.4.0 and 1.5.1 were "
          "built with 14.5, so they refuse such a file or fail every call, on any OS. The 1.6.0 "
          "wheel has both.",
      .remedy =
          "Use ExecuTorch 1.6 or later, or build it with Xcode 16 or later; or compile for iOS 17, "
          "which has neither.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate, "https://github.com/pytorch/executorch/issues/21855",
                  "https://github.com/pytorch/executorch/issues/21951"},
      .check = check_needs_sdk,
  };
}

}  // namespace aneroid::rules
