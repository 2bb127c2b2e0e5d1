#include "analysis/delegate_call.h"

#include <unordered_map>
#include <unordered_set>

namespace aneroid {
namespace {

/// The distinct `names` in order, each with the one of `values` that it names.
std::vector<BoundArgument> bind(const Function& function, const std::vector<std::string>& names,
                                const std::vector<ValueId>& values) {
  std::unordered_map<std::string_view, ValueId> by_name;
  for (const ValueId id : values) {
    by_name.emplace(function[id].name, id);
  }
  std::unordered_set<std::string_view> seen;
  std::vector<BoundArgument> bound;
  for (const std::string& name : names) {
    if (seen.insert(name).second) {
      const auto found = by_name.find(name);
      bound.push_back({name, found == by_name.end() ? std::nullopt : std::optional(found->second)});
    }
  }
  return bound;
}

DelegateCall bind_call(const Host& host, const Function& function, const Payload& payload,
                       CallSite site) {
  DelegateCall call{.site = site, .method = &host.methods.at(site.method)};
  const std::vector<int>& arguments = call.method->instructions.at(site.instruction).arguments;
  call.arguments = arguments.size();
  if (!payload.bindings.contains("") && !payload.bindings.contains(call.method->name)) {
    return call;
  }
  const Binding& binding = payload.binding(call.method->name);
  std::vector<BoundArgument> inputs = bind(function, binding.inputs, function.inputs);
  std::vector<BoundArgument> outputs = bind(function, binding.outputs, function.body.outputs);
  call.names = inputs.size() + outputs.size();
  if (call.names != call.arguments) {
    return call;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    (i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]).host = arguments[i];
  }
  call.inputs = std::move(inputs);
  call.outputs = std::move(outputs);
  return call;
}

}  // namespace

std::vector<DelegateCall> delegate_calls(const Model& model, const FunctionSite& site) {
  return delegate_calls(model, site, call_sites(model, site));
}

std::vector<DelegateCall> delegate_calls(const Model& model, const FunctionSite& site,
                                         const std::vector<CallSite>& sites) {
  std::vector<DelegateCall> calls;
  calls.reserve(sites.size());
  for (const CallSite call : sites) {
    calls.push_back(bind_call(*model.host, function_at(model, site),
                              model.host->payloads.at(site.program), call));
  }
  return calls;
}

}  // namespace aneroid
