#include "rules/repair.h"

#include <algorithm>

namespace aneroid {

int RepairContext::rewrite_named(const OpReplacer& replace) const {
  Function& edited = edit();
  const Graph graph(edited);
  return rewrite(edited, [&](Builder& builder, const Op& op) {
    return std::ranges::binary_search(finding.ops, op.index) ? replace(builder, graph, op)
                                                             : std::nullopt;
  });
}

std::string rules::done_to(int count, std::string_view what) {
  return count == 0 ? "" : fmt::format("{} ({})", what, counted(count, "op"));
}

std::function<std::string(const RepairContext&)> rules::replacing(OpReplacer replace,
                                                                  const char* what) {
  return [replace = std::move(replace), what](const RepairContext& context) {
    return done_to(context.rewrite_named(replace), what);
  };
}

}  // namespace aneroid
