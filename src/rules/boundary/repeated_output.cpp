#include <algorithm>
#include <map>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_repeated_output(Subject& subject) {
  std::map<std::string_view, int> counts;
  std::vector<std::string_view> repeated;
  Ops producers;
  for (const ValueId id : subject.function.body.outputs) {
    if (++counts[subject.function[id].name] != 2) {
      continue;
    }
    repeated.emplace_back(subject.function[id].name);
    if (const Op* producer = subject.graph.uses.producer(id)) {
      producers.push_back(producer);
    }
  }
  if (repeated.empty()) {
    return;
  }
  const bool is_refused = std::ranges::any_of(
      subject.calls, [](const DelegateCall& call) { return call.names != call.arguments; });
  Finding& finding = subject.report(
      producers,
      fmt::format("The program returns `{}` {} times{}.{}", repeated[0], counts[repeated[0]],
                  is_refused ? ", which shifts the delegate's count of arguments" : "",
                  likewise(repeated.size(), "result")));
  finding.severity = is_refused ? Severity::Error : Severity::Warning;
}

}  // namespace

Rule repeated_output() {
  return {
      .id = "repeated-output",
      .title = "Two results share one name",
      .explanation =
          "coremltools merges ops that compute the same thing, so two results of a model can "
          "become one value under one name. ExecuTorch's delegate keeps names in a set, counts "
          "too few, and refuses the call. Outside a .pte the app sees one result where it may "
          "expect two.",
      .remedy = "Return the tensor once, and copy it in the app.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check_repeated_output,
  };
}

}  // namespace aneroid::rules
