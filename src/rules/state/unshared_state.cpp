#include <algorithm>
#include <map>
#include <set>

#include "ir/arenas.h"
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

/// Compares the places of the buffers that the methods name alike.
void check_host_buffers(Subject& subject) {
  std::map<std::string_view, std::pair<const Method*, HostTensor::Place>> first_uses;
  std::map<std::string_view, std::string> apart;
  std::set<std::string_view> shared;
  for (const Method& method : subject.model.host->methods) {
    for (const HostValue& value : method.values) {
      const HostTensor& tensor = value.tensor;
      if (!tensor.extra || !tensor.extra->name || !tensor.place ||
          (!tensor.data && tensor.place->arena != kSharedArena)) {
        continue;
      }
      const std::string& name = *tensor.extra->name;
      const auto [holder, place] =
          first_uses.try_emplace(name, &method, *tensor.place).first->second;
      if (holder != &method && place == *tensor.place && place.arena == kSharedArena) {
        shared.insert(name);
      } else if (holder != &method) {
        apart.try_emplace(name,
                          fmt::format("The buffer `{}` is kept once for `{}` and again for `{}`, "
                                      "so neither sees what the other writes.",
                                      name, holder->name, method.name));
      }
    }
  }
  if (!apart.empty()) {
    subject.report({}, apart.begin()->second + likewise(apart.size(), "buffer"));
  }
  if (!shared.empty()) {
    Finding& finding = subject.report(
        {},
        fmt::format("Methods share the buffer `{}` only if the app gives them the same memory.{}",
                    *shared.begin(), likewise(shared.size(), "buffer")));
    finding.severity = Severity::Note;
    finding.remedy =
        "Construct ExecuTorch's `Module` with `share_memory_arenas` set. Its Python runtime always "
        "shares.";
  }
}

void check_unshared_state(Subject& subject) {
  if (subject.model.host && subject.site.program == 0 && subject.site.function == 0) {
    check_host_buffers(subject);
  }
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
          "buffer. The same holds for a buffer that ExecuTorch keeps, unless every method has it "
          "at one place in the second arena, and the app shares that arena; `aneroid compile` lays "
          "buffers out so, and the finding is then a note.",
      .remedy =
          "Pass the buffer as an input and an output, so that the app or ExecuTorch holds it.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check_unshared_state,
  };
}

}  // namespace aneroid::rules
