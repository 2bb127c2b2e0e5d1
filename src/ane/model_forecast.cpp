#include "ane/model_forecast.h"

#include <algorithm>
#include <map>

#include "ir/call_index.h"

namespace aneroid {
namespace {

/// The units that the first call of the function asks for, if it names any that exist.
std::optional<ComputeUnits> requested_units(const Model& model,
                                            const std::vector<CallSite>& calls) {
  if (calls.empty()) {
    return {};
  }
  const Method& method = model.host->methods[calls[0].method];
  const Delegate& delegate = method.delegates[method.instructions[calls[0].instruction].target];
  return find_units(delegate.compile_spec("compute_units"));
}

Target target_of_calls(const Model& model, const FunctionSite& site,
                       const std::vector<CallSite>& calls, const TargetOptions& options) {
  const int least = std::min(static_cast<int>(function_at(model, site).opset()), kNewestOs);
  return {.chip = options.chip,
          .os = options.os.value_or(least),
          .or_later = !options.os,
          .units = options.units.value_or(
              requested_units(model, calls).value_or(ComputeUnits::CpuAndNe))};
}

std::vector<MethodForecast> forecast_methods(const Model& model, const CallIndex& index,
                                             const std::vector<FunctionForecast>& functions,
                                             const Chip& chip) {
  const Host& host = model.host.value();
  std::map<std::pair<int, int>, Callee> callees;
  for (const FunctionForecast& entry : functions) {
    for (const CallSite call : index.calls_of(entry.site)) {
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

TargetOptions options_for(const TargetNames& target) {
  TargetOptions options;
  if (!target.device.empty()) {
    options.chip = &chip_named(target.device);
  }
  if (!target.os.empty()) {
    options.os = os_named(target.os);
  }
  if (!target.units.empty()) {
    options.units = units_named(target.units);
  }
  return options;
}

Target target_for(const Model& model, const FunctionSite& site, const TargetOptions& options) {
  return target_of_calls(model, site, call_sites(model, site), options);
}

double ModelForecast::total_ms() const {
  double ms = 0;
  for (const MethodForecast& method : methods) {
    ms += method.ms;
  }
  for (const FunctionForecast& function : functions) {
    ms += methods.empty() ? function.forecast.ms : 0;
  }
  return ms;
}

ModelForecast forecast_model(const Model& model, const TargetOptions& options) {
  const CallIndex index(model);
  ModelForecast whole;
  for (const FunctionSite& site : function_sites(model)) {
    const auto graph = std::make_shared<const Graph>(function_at(model, site));
    const Target target = target_of_calls(model, site, index.calls_of(site), options);
    whole.functions.push_back({site, target, forecast(*graph, target), graph});
  }
  if (model.host) {
    whole.methods = forecast_methods(model, index, whole.functions, *options.chip);
  }
  return whole;
}

}  // namespace aneroid
