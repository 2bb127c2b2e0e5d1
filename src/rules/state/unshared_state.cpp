#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool has_state(const Function& function, std::string_view name) {
  return std::ranges::any_of(function.inputs, [&](ValueId id) {
    return function[id].type.kind == Type::Kind::State && function[id].name == name;
  });
}

/// The first other delegate after this call's, in any method, that has a state called `name`.
const Method* later_holder(const Subject& subject, const DelegateCall& call,
                           std::string_view name) {
  const std::vector<Method>& methods = subject.model.host->methods;
  const size_t own = call.method->instructions[call.site.instruction].target;
  for (size_t m = call.site.method; m < methods.size(); ++m) {
    for (size_t d = &methods[m] == call.method ? own + 1 : 0; d < methods[m].delegates.size();
         ++d) {
      const Delegate& delegate = methods[m].delegates[d];
      if (delegate.is_core_ml() &&
          has_state(subject.model.programs[delegate.program].function(delegate.function), name)) {
        return &methods[m];
      }
    }
  }
  return nullptr;
}

void check(Subject& subject) {
  std::vector<std::string> messages;
  for (const ValueId id : subject.function.inputs) {
    const Value& state = subject.function[id];
    if (state.type.kind != Type::Kind::State || subject.calls.empty()) {
      continue;
    }
    if (const Method* other = later_holder(subject, subject.calls[0], state.name)) {
      messages.push_back(
          fmt::format("State `{}` is kept once for `{}` and again for `{}`, so neither sees what "
                      "the other writes.",
                      state.name, subject.calls[0].method->name, other->name));
    }
  }
  if (!messages.empty()) {
    subject.report({}, messages[0] + likewise(messages.size(), "state"));
  }
}

}  // namespace

Rule unshared_state() {
  return {
      .id = "unshared-state",
      .title = "Two delegate calls each keep their own copy of a buffer",
      .explanation =
          "Each loaded delegate owns its Core ML state, even within one multifunction model. A "
          "cache that one method fills is therefore empty in the other, although PyTorch has one "
          "buffer.",
      .remedy =
          "Pass the buffer as an input and an output, so that the app or ExecuTorch holds it.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check,
  };
}

}  // namespace aneroid::rules
