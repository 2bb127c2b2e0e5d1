#include <algorithm>

#include "ir/core_ml_facts.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_rank_limit(Subject& subject) {
  Ops ops;
  std::vector<ValueId> values;
  const auto is_too_high = [&](ValueId id) {
    return subject.function[id].type.rank() > kMaxCoreMlRank;
  };
  std::ranges::copy_if(subject.function.inputs, std::back_inserter(values), is_too_high);
  for (const OpForecast& entry : subject.forecast.ops) {
    const auto found = std::ranges::find_if(entry.op->outputs, is_too_high);
    if (found != entry.op->outputs.end()) {
      ops.push_back(entry.op);
      values.push_back(*found);
    }
  }
  if (!values.empty()) {
    const Value& first = subject.function[values[0]];
    subject.report(ops, fmt::format("`{}` is {}, of rank {}; Core ML takes at most {}.{}",
                                    first.name, to_string(first.type), first.type.rank(),
                                    kMaxCoreMlRank, likewise(values.size(), "tensor")));
  }
}

}  // namespace

Rule rank_limit() {
  return {
      .id = "rank-limit",
      .title = "A tensor has more than five axes",
      .explanation =
          "Core ML takes tensors of rank 5 at most. Only constants that feed a `constexpr_*` op, "
          "such as palettes, may have more.",
      .remedy = "Merge two axes, or drop one of size 1.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::AppleDocumented,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/coremltools/converters/mil/mil/"
                  "program.py",
                  "https://github.com/pytorch/executorch/issues/11694"},
      .check = check_rank_limit,
  };
}

}  // namespace aneroid::rules
