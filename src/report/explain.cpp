#include "report/explain.h"

#include <fmt/core.h>

#include "report/terminal.h"
#include "rules/rule.h"

namespace aneroid {

std::string explain(std::string_view id, bool colour) {
  Terminal out(colour);
  if (id.empty()) {
    constexpr int kColumn = 26;
    for (const Rule* rule : all_rules()) {
      out.add(fmt::format("{:{}} ", rule->id, kColumn - 1), Tint::Bold)
          .paragraph(rule->title, kColumn);
    }
    return out.text();
  }
  const Rule& rule = rule_named(id);
  out.add(rule.id, Tint::Bold).add(": ").paragraph(rule.title, 2);
  out.line().paragraph(rule.explanation);
  out.line().add("Remedy: ", Tint::Bold).paragraph(rule.remedy);
  out.line().add("Evidence: ", Tint::Bold).line(name_of(rule.evidence));
  for (const std::string_view source : rule.sources) {
    out.add("  ").line(source);
  }
  return out.text();
}

}  // namespace aneroid
