#include "rules/function_alone.h"

#include <map>
#include <span>

namespace aneroid {
namespace {

/// `whole` with only the instructions at `calls`, which become calls of program 0.
Method only_calls(const Method& whole, std::span<const CallSite> calls) {
  Method method{.name = whole.name, .arena_sizes = whole.arena_sizes};
  std::map<int, int> renumbered;
  for (const CallSite& site : calls) {
    Instruction& call = method.instructions.emplace_back(whole.instructions[site.instruction]);
    method.delegates.emplace_back(whole.delegates[call.target]).program = 0;
    call.target = static_cast<int>(method.delegates.size()) - 1;
    for (int& argument : call.arguments) {
      const auto [entry, is_new] = renumbered.emplace(argument, method.values.size());
      if (is_new) {
        // A list's items are indices in `whole`. The delegate refuses any list, whatever it holds.
        method.values.emplace_back(whole.values[argument]).items.clear();
      }
      argument = entry->second;
    }
  }
  return method;
}

Host host_of_calls(const Model& model, const FunctionSite& site,
                   const std::vector<CallSite>& calls) {
  const std::map<std::string, Binding>& bindings = model.host->payloads[site.program].bindings;
  std::map<int, std::vector<CallSite>> by_method;
  for (const CallSite& call : calls) {
    by_method[call.method].push_back(call);
  }
  Host host{.payloads = {Payload()}};
  for (const auto& [method, own_calls] : by_method) {
    host.methods.push_back(only_calls(model.host->methods[method], own_calls));
    for (const std::string& key : {std::string(), host.methods.back().name}) {
      if (const auto found = bindings.find(key); found != bindings.end()) {
        host.payloads[0].bindings.insert(*found);
      }
    }
  }
  return host;
}

}  // namespace

Model function_alone(const Model& model, const FunctionSite& site,
                     const std::vector<CallSite>& calls) {
  Model alone{.path = model.path, .format = model.format};
  Program& program = alone.programs.emplace_back();
  program.specification_version = program_at(model, site).specification_version;
  program.functions.push_back(function_at(model, site));
  if (model.host) {
    alone.host = host_of_calls(model, site, calls);
  }
  return alone;
}

}  // namespace aneroid
