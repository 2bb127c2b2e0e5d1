#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_state_dtype(Subject& subject) {
  std::vector<ValueId> states = subject.function.inputs;
  std::erase_if(states, [&](ValueId id) {
    const Type& type = subject.function[id].type;
    return type.kind != Type::Kind::State || type.dtype == DType::F16;
  });
  if (!states.empty()) {
    const Value& first = subject.function[states[0]];
    subject.report(subject.graph.uses.users(states[0]),
                   fmt::format("State `{}` is {}; Core ML takes only fp16.{}", first.name,
                               name_of(first.type.dtype), likewise(states.size(), "state")));
  }
}

}  // namespace

Rule state_dtype() {
  return {
      .id = "state-dtype",
      .title = "A state is not fp16",
      .explanation =
          "Core ML keeps state only in fp16, and coremltools refuses to write any other.",
      .remedy = "Cast the buffer to fp16, or pass it as an input and an output.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::AppleDocumented,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/coremltools/converters/mil/"
                  "backend/mil/load.py"},
      .check = check_state_dtype,
  };
}

}  // namespace aneroid::rules
