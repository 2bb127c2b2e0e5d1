#include "tasks/check.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/modules.h"
#include "host/runner.h"
#include "support/error.h"
#include "support/text.h"
#include "tasks/open.h"
#include "tasks/promises.h"

namespace aneroid {
namespace {

std::vector<int> inputs_of(const UseDef& uses, const Op& op) {
  std::vector<int> inputs;
  for_each_operand(op, [&](ValueId id) {
    const Op* producer = uses.producer(id);
    if (producer != nullptr && !producer->is_constant() && producer->index < op.index) {
      inputs.push_back(producer->index);
    }
  });
  std::ranges::sort(inputs);
  inputs.erase(std::ranges::unique(inputs).begin(), inputs.end());
  return inputs;
}

ProgramReport report_program(FunctionForecast given) {
  ProgramReport report{.name = given.site.name, .target = given.target};
  const Function& function = given.graph->function;
  const UseDef& uses = given.graph->uses;
  const std::vector<std::string> modules = modules_of(function, uses);
  report.ops.reserve(given.forecast.ops.size());
  for (OpForecast& forecast : given.forecast.ops) {
    const Op& op = *std::exchange(forecast.op, nullptr);
    forecast.dragged_by = nullptr;
    report.ops.push_back(
        {.index = op.index,
         .type = op.type,
         .output = function.name_of(op),
         .output_type = op.outputs.empty() ? "" : to_string(function[op.outputs[0]].type),
         .source = op.source,
         .module = op.index < 0 ? "" : modules.at(op.index),
         .inputs = inputs_of(uses, op),
         .forecast = std::move(forecast)});
  }
  given.forecast.ops = {};
  report.forecast = std::move(given.forecast);
  return report;
}

void attach_plan(std::vector<ProgramReport>& programs, const RecordedPlan& plan) {
  const auto program = plan.program.empty()
                           ? programs.begin()
                           : std::ranges::find(programs, plan.program, &ProgramReport::name);
  require(program != programs.end(), "the plan is for a function `{}`, which it does not have",
          plan.program);
  bool has_match = false;
  for (OpReport& op : program->ops) {
    if (const auto recorded = plan.ops.find(op.output); recorded != plan.ops.end()) {
      op.recorded = recorded->second;
      has_match = true;
    }
  }
  require(has_match, "the plan names no op of `{}`, so it was recorded for another model",
          program->name);
  std::vector<std::string> target = {plan.device, plan.os, plan.units};
  std::erase(target, "");
  program->recorded_on = join(target);
}

CallTime slowest_call(const Model& model, const CheckReport& report) {
  std::vector<CallTime> calls;
  calls.reserve(report.methods.size() + report.programs.size());
  for (const MethodForecast& method : report.methods) {
    calls.push_back({method.name, method.ms, method.ms_low, method.ms_high});
  }
  if (!model.host) {
    CallTime pipeline{"pipeline"};
    for (const ProgramReport& program : report.programs) {
      const Forecast& part = program.forecast;
      calls.push_back({program.name, part.ms, part.ms_low, part.ms_high});
      pipeline.ms += part.ms;
      pipeline.ms_low += part.ms_low;
      pipeline.ms_high += part.ms_high;
    }
    if (!model.programs.at(0).stages.empty()) {
      return pipeline;
    }
  }
  return calls.empty() ? CallTime() : std::ranges::max(calls, {}, &CallTime::ms);
}

void add_other_kinds(const std::vector<Program>& programs, std::set<std::string>& sentences) {
  for (const Program& program : programs) {
    if (!program.is_ml_program() && program.stages.empty()) {
      sentences.insert(
          fmt::format("Its {} part is not an ML Program, and was not checked.", program.kind));
    }
    add_other_kinds(program.stages, sentences);
  }
}

void add_other_backends(const Host& host, std::set<std::string>& sentences) {
  for (const Method& method : host.methods) {
    for (const Delegate& delegate : method.delegates) {
      if (!delegate.is_core_ml()) {
        sentences.insert(fmt::format("What it delegates to {} was not checked.", delegate.backend));
      }
    }
  }
}

std::vector<std::string> unchecked_parts(const Model& model) {
  std::set<std::string> sentences;
  if (const std::string missing = model.missing_weights(); !missing.empty()) {
    sentences.insert(fmt::format("The values of its weights were not checked: {}.", missing));
  }
  if (model.programs.empty()) {
    sentences.insert(
        "It has no Core ML program, so none of it can reach the Neural Engine, and it was not "
        "checked.");
  }
  add_other_kinds(model.programs, sentences);
  if (model.host) {
    add_other_backends(*model.host, sentences);
  }
  return {sentences.begin(), sentences.end()};
}

}  // namespace

bool OpReport::differs_from_plan() const {
  return recorded &&
         (recorded->unit != forecast.unit ||
          (recorded->ane_supported && recorded->ane_supported != forecast.support.runs));
}

int ProgramReport::ops_on(Unit unit) const {
  return static_cast<int>(
      std::ranges::count(ops, unit, [](const OpReport& op) { return op.forecast.unit; }));
}

int CheckReport::count(Severity severity) const {
  return static_cast<int>(std::ranges::count(findings, severity, &Finding::severity));
}

bool CheckReport::reaches(Severity severity) const {
  return std::ranges::any_of(
      findings, [&](const Finding& f) { return f.severity <= severity && !f.is_accepted; });
}

bool CheckReport::passes() const {
  const bool is_strict = fail_on != Severity::Error || budget_ms;
  return !reaches(fail_on) && !is_over_budget() && !(is_strict && programs.empty());
}

CheckReport check(const Model& model, const CheckOptions& options) {
  require_program(model);
  const TargetOptions target = options_for(options.target);
  std::ranges::for_each(options.silenced, rule_named);  // A slip there is not the model's fault.
  Diagnosis diagnosis =
      with_context(model.path, [&] { return diagnose(model, target, options.silenced); });
  if (options.tries_repairs && model.format != "pt2") {
    promise_repairs(model, target, diagnosis.findings);
  }
  CheckReport report{.path = model.path,
                     .format = model.format,
                     .chip = target.chip,
                     .findings = std::move(diagnosis.findings),
                     .methods = std::move(diagnosis.methods),
                     .unchecked = unchecked_parts(model),
                     .has_weights = model.missing_weights().empty(),
                     .needs = requirements_of(model),
                     .fail_on = options.fail_on,
                     .budget_ms = options.budget_ms};
  for (FunctionForecast& function : diagnosis.functions) {
    report.programs.push_back(report_program(std::move(function)));
  }
  for (const RecordedPlan& plan : options.plans) {
    with_context(model.path, [&] { attach_plan(report.programs, plan); });
  }
  report.slowest_call = slowest_call(model, report);
  return report;
}

}  // namespace aneroid
