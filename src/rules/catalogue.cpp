#include "rules/catalogue.h"

#include "support/error.h"
#include "support/text.h"

namespace aneroid {

std::span<const Rule* const> all_rules() {
#define ANEROID_MAKE_RULE(name) rules::name(),
  static const std::vector<Rule> catalogue{ANEROID_RULES(ANEROID_MAKE_RULE)};
#undef ANEROID_MAKE_RULE
  static const std::vector<const Rule*> pointers = [] {
    std::vector<const Rule*> list;
    list.reserve(catalogue.size());
    for (const Rule& rule : catalogue) {
      list.push_back(&rule);
    }
    return list;
  }();
  return pointers;
}

const Rule& rule_named(std::string_view id) {
  std::vector<std::string> ids;
  for (const Rule* rule : all_rules()) {
    if (rule->id == id) {
      return *rule;
    }
    ids.emplace_back(rule->id);
  }
  fail("there is no rule '{}'.{} `aneroid explain` lists them.", id, suggestion(id, ids));
}

}  // namespace aneroid
