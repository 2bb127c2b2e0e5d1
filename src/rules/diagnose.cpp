#include "rules/diagnose.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "rules/subject.h"

namespace aneroid {
namespace {

/// The units that the first call of the function asks for, if it names any that exist.
std::optional<ComputeUnits> requested_units(const Model& model, const FunctionSite& site) {
  const std::vector<CallSite> calls = call_sites(model, site);
  if (!model.host || calls.empty()) {
    return {};
  }
  const Method& method = model.host->methods[calls[0].method];
  const Delegate& delegate = method.delegates[method.instructions[calls[0].instruction].target];
  return find_units(delegate.compile_spec("compute_units"));
}

std::vector<const Rule*> rules_to_run(const std::vector<std::string>& silenced) {
  std::vector<const Rule*> rules(all_rules().begin(), all_rules().end());
  for (const std::string& id : silenced) {
    std::erase(rules, &rule_named(id));
  }
  return rules;
}

std::vector<MethodForecast> forecast_methods(const Model& model, const Host& host,
                                             const std::vector<FunctionForecast>& functions,
                                             const Chip& chip) {
  std::map<std::pair<int, int>, Callee> callees;
  for (const FunctionForecast& entry : functions) {
    for (const CallSite call : call_sites(model, entry.site)) {
      callees[{call.method, call.instruction}] = {&function_at(model, entry.site), &entry.forecast};
    }
  }
  std::vector<MethodForecast> methods;
  for (int m = 0; m < std::ssize(host.methods); ++m) {
    if (!host.methods[m].instructions.empty()) {
      methods.push_back(
          forecast_method(host.methods[m], chip, [&](int at) { return callees[{m, at}]; }));
    }
  }
  return methods;
}

}  // namespace

Target target_for(const Model& model, const FunctionSite& site, const DiagnoseOptions& options) {
  const int least = std::min(static_cast<int>(function_at(model, site).opset()), kNewestOs);
  return {.chip = options.chip,
          .os = options.os.value_or(least),
          .or_later = !options.os,
          .units = options.units.value_or(
              requested_units(model, site).value_or(ComputeUnits::CpuAndNe))};
}

Diagnosis diagnose(const Model& model, const DiagnoseOptions& options) {
  const std::vector<const Rule*> rules = rules_to_run(options.silenced);
  Diagnosis diagnosis;
  for (const FunctionSite& site : function_sites(model)) {
    const auto graph = std::make_shared<const Graph>(function_at(model, site));
    const Target target = target_for(model, site, options);
    diagnosis.functions.push_back({site, target, forecast(*graph, target), graph});
    Subject subject(model, site, *graph, target, diagnosis.functions.back().forecast);
    for (const Rule* rule : rules) {
      std::ranges::move(subject.run(*rule), std::back_inserter(diagnosis.findings));
    }
  }
  if (model.host) {
    diagnosis.methods = forecast_methods(model, *model.host, diagnosis.functions, *options.chip);
  }
  std::ranges::stable_sort(diagnosis.findings, {}, [](const Finding& finding) {
    return std::tuple(finding.severity, finding.effect, -finding.cost_ms);
  });
  return diagnosis;
}

}  // namespace aneroid
