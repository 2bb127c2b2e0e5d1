#include "rules/validity/problems.h"

#include <algorithm>
#include <map>

namespace aneroid {

namespace {

/// A reader leaves a constant without data only if its weight file is missing or its length is
/// wrong.
bool is_damaged(const LiteralPtr& literal) {
  return literal != nullptr && !literal->blob && !literal->encoded.empty() &&
         !literal->tensor.has_data();
}

}  // namespace

bool has_damaged_constant(const Function& function, const Op& op) {
  const auto is_damaged_value = [&](ValueId id) { return is_damaged(function[id].literal); };
  return std::ranges::any_of(op.attributes, is_damaged, &Attribute::value) ||
         std::ranges::any_of(op.inputs, [&](const Argument& argument) {
           return std::ranges::any_of(argument.values, is_damaged_value);
         });
}

void report_problems(Subject& subject, Problem::Kind kind) {
  struct Group {
    Ops ops;
    const Problem* first = nullptr;
  };
  std::map<std::string_view, Group> groups;
  for (const Problem& problem : subject.problems()) {
    if (problem.kind == kind && !has_damaged_constant(subject.function, *problem.op)) {
      Group& group = groups.try_emplace(problem.op->type, Group{{}, &problem}).first->second;
      if (group.ops.empty() || group.ops.back() != problem.op) {
        group.ops.push_back(problem.op);
      }
    }
  }
  for (const auto& [type, group] : groups) {
    subject.report(group.ops, fmt::format("{} {}: {}.{}", type, subject.name(*group.ops[0]),
                                          group.first->message, likewise(group.ops.size())));
  }
}

}  // namespace aneroid
