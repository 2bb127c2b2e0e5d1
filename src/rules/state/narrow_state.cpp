#include "rules/state/narrow_state.h"

#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid {
namespace {

/// The fp16 elements in one row of the Neural Engine's memory.
constexpr int64_t kRow = 32;

void check(Subject& subject) {
  const std::vector<ValueId> states = find_narrow_states(subject.function);
  if (states.empty() || !subject.target.allows_ane()) {
    return;
  }
  Ops ops;
  for (const ValueId state : states) {
    std::ranges::copy(subject.graph.uses.users(state), std::back_inserter(ops));
  }
  const Value& first = subject.function[states[0]];
  subject.report(ops, fmt::format("State `{}` is {}, so {} wide. States whose width is not a "
                                  "multiple of {} are reported to fail on the Neural Engine.{}",
                                  first.name, to_string(first.type.shape),
                                  Graph::from_end(first.type.shape, 1), kRow,
                                  likewise(states.size(), "state")));
}

}  // namespace

std::vector<ValueId> find_narrow_states(const Function& function) {
  std::vector<ValueId> states;
  std::ranges::copy_if(function.inputs, std::back_inserter(states), [&](ValueId id) {
    const Type& type = function[id].type;
    return type.kind == Type::Kind::State && Graph::from_end(type.shape, 1) % kRow > 0;
  });
  return states;
}

Rule rules::narrow_state() {
  return {
      .id = "narrow-state",
      .title = "A state's last axis is not a multiple of 32",
      .explanation =
          "States of width 3, 4, 16 and 270 are reported to fail on the Neural Engine, at compile "
          "time or at the first prediction, while width 256 works and the CPU and GPU run them "
          "all. The engine's rows are 64 bytes, which fits every report, but nobody has published "
          "a control that changes the width alone. Passing the tensor in and out is the only "
          "cure with a measured success.",
      .remedy = "Pass the buffer as an input and an output instead of as state.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/19635",
                  "https://github.com/apple/coremltools/issues/2631", sources::kCoreMlLlm},
      .check = check,
  };
}

}  // namespace aneroid
