#include "rules/validity/problems.h"

#include <map>

namespace aneroid {

void report_problems(Subject& subject, Problem::Kind kind) {
  struct Group {
    Ops ops;
    const Problem* first = nullptr;
  };
  std::map<std::string_view, Group> groups;
  for (const Problem& problem : subject.problems()) {
    if (problem.kind == kind) {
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
