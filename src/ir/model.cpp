#include "ir/model.h"

#include <utility>

#include "ir/call_index.h"
#include "support/error.h"

namespace aneroid {
namespace {

void add_sites(const Program& program, FunctionSite site, std::vector<FunctionSite>& sites) {
  const std::string prefix = site.name;
  for (int i = 0; i < std::ssize(program.functions); ++i) {
    site.function = i;
    site.name = prefix + program.functions[i].name;
    sites.push_back(site);
  }
  site.stages.push_back(0);
  for (int i = 0; i < std::ssize(program.stages); ++i) {
    site.stages.back() = i;
    site.name = fmt::format("{}stage{}/", prefix, i);
    add_sites(program.stages[i], site, sites);
  }
}

std::string first_missing(const std::vector<Program>& programs) {
  for (const Program& program : programs) {
    std::string reason =
        program.missing_weights.empty() ? first_missing(program.stages) : program.missing_weights;
    if (!reason.empty()) {
      return reason;
    }
  }
  return {};
}

/// Gives `visit` the site and the delegate of each call of a Core ML program.
template <typename Visit>
void for_each_call(const Model& model, Visit visit) {
  for (int m = 0; model.host && m < std::ssize(model.host->methods); ++m) {
    const Method& method = model.host->methods[m];
    for (int i = 0; i < std::ssize(method.instructions); ++i) {
      const Instruction& call = method.instructions[i];
      if (call.kind == Instruction::Kind::Delegate && method.delegates[call.target].is_core_ml()) {
        visit(CallSite{m, i}, method.delegates[call.target]);
      }
    }
  }
}

const std::string& name_of_callee(const Model& model, const Delegate& delegate) {
  return delegate.function.empty() ? model.programs.at(delegate.program).function().name
                                   : delegate.function;
}

}  // namespace

std::string Model::missing_weights() const {
  return first_missing(programs);
}

std::vector<FunctionSite> function_sites(const Model& model) {
  std::vector<FunctionSite> sites;
  for (int i = 0; i < std::ssize(model.programs); ++i) {
    const std::string prefix = model.programs.size() > 1 ? fmt::format("program{}/", i) : "";
    add_sites(model.programs[i], {.program = i, .name = prefix}, sites);
  }
  return sites;
}

const Program& program_at(const Model& model, const FunctionSite& site) {
  const Program* program = &model.programs.at(site.program);
  for (const int stage : site.stages) {
    program = &program->stages.at(stage);
  }
  return *program;
}

const Function& function_at(const Model& model, const FunctionSite& site) {
  return program_at(model, site).functions.at(site.function);
}

Function& edit_function(Model& model, const FunctionSite& site) {
  if (model.host) {
    model.host->payloads.at(site.program).original = {};
  }
  return const_cast<Function&>(function_at(model, site));
}

std::vector<CallSite> call_sites(const Model& model, const FunctionSite& site) {
  std::vector<CallSite> calls;
  if (!site.stages.empty()) {
    return calls;
  }
  const std::string& name = function_at(model, site).name;
  for_each_call(model, [&](CallSite call, const Delegate& delegate) {
    if (delegate.program == site.program && name_of_callee(model, delegate) == name) {
      calls.push_back(call);
    }
  });
  return calls;
}

CallIndex::CallIndex(const Model& model) : model_(model) {
  for_each_call(model, [&](CallSite call, const Delegate& delegate) {
    calls_[{delegate.program, name_of_callee(model, delegate)}].push_back(call);
  });
}

std::vector<CallSite> CallIndex::calls_of(const FunctionSite& site) const {
  const auto found = calls_.find({site.program, function_at(model_, site).name});
  return found == calls_.end() || !site.stages.empty() ? std::vector<CallSite>() : found->second;
}

}  // namespace aneroid
