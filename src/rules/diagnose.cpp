#include "rules/diagnose.h"

#include <algorithm>
#include <tuple>

#include "ir/call_index.h"
#include "rules/subject.h"
#include "support/interruption.h"

namespace aneroid {
namespace {

std::vector<const Rule*> rules_to_run(const std::vector<std::string>& silenced) {
  std::vector<const Rule*> rules(all_rules().begin(), all_rules().end());
  for (const std::string& id : silenced) {
    std::erase(rules, &rule_named(id));
  }
  return rules;
}

}  // namespace

Diagnosis diagnose(const Model& model, const TargetOptions& options,
                   const std::vector<std::string>& silenced, const ModelRanges& ranges) {
  const std::vector<const Rule*> rules = rules_to_run(silenced);
  const CallIndex index(model);
  Diagnosis diagnosis{forecast_model(model, options)};
  for (const auto& [site, target, forecast, graph] : diagnosis.functions) {
    Subject subject(model, site, *graph, target, forecast, index.calls_of(site));
    subject.ranges = ranges.contains(site.name) ? &ranges.at(site.name) : nullptr;
    for (const Rule* rule : rules) {
      Interruptible::poll();
      std::ranges::move(subject.run(*rule), std::back_inserter(diagnosis.findings));
    }
  }
  std::ranges::stable_sort(diagnosis.findings, {}, [](const Finding& finding) {
    return std::tuple(finding.severity, finding.effect, -finding.cost_ms);
  });
  return diagnosis;
}

}  // namespace aneroid
