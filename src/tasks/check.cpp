#include "tasks/check.h"

#include <algorithm>
#include <set>

#include "support/error.h"
#include "tasks/open.h"

namespace aneroid {
namespace {

OpReport report_op(const Function& function, OpForecast forecast) {
  const Op& op = *forecast.op;
  forecast.op = nullptr;
  forecast.dragged_by = nullptr;
  return {.index = op.index,
          .type = op.type,
          .output = function.name_of(op),
          .output_type = op.outputs.empty() ? "" : to_string(function[op.outputs[0]].type),
          .source = op.source,
          .forecast = std::move(forecast)};
}

ProgramReport report_program(const Model& model, FunctionForecast given) {
  ProgramReport report{.name = given.site.name, .target = given.target};
  const Function& function = function_at(model, given.site);
  report.ops.reserve(given.forecast.ops.size());
  for (OpForecast& op : given.forecast.ops) {
    report.ops.push_back(report_op(function, std::move(op)));
  }
  given.forecast.ops = {};
  report.forecast = std::move(given.forecast);
  return report;
}

void add_other_kinds(const std::vector<Program>& programs, std::set<std::string>& sentences) {
  for (const Program& program : programs) {
    if (!program.is_ml_program() && program.stages.empty()) {
      sentences.insert(fmt::format("Its {} part is not an ML Program, and was not checked.", program.kind));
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
    sentences.insert("It has no Core ML program, so none of it can reach the Neural Engine.");
  }
  add_other_kinds(model.programs, sentences);
  if (model.host) {
    add_other_backends(*model.host, sentences);
  }
  return {sentences.begin(), sentences.end()};
}

}  // namespace

DiagnoseOptions options_for(const TargetNames& target) {
  DiagnoseOptions options;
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

int CheckReport::count(Severity severity) const {
  return static_cast<int>(std::ranges::count(findings, severity, &Finding::severity));
}

bool CheckReport::reaches(Severity severity) const {
  return std::ranges::any_of(findings, [&](const Finding& f) { return f.severity <= severity; });
}

CheckReport check(const Model& model, const CheckOptions& options) {
  require_program(model);
  DiagnoseOptions diagnose_options = options_for(options.target);
  for (const std::string& id : options.silenced) {
    diagnose_options.silenced.emplace_back(rule_named(id).id);
  }
  Diagnosis diagnosis = with_context(model.path, [&] { return diagnose(model, diagnose_options); });
  CheckReport report{.path = model.path,
                     .format = model.format,
                     .chip = diagnose_options.chip,
                     .findings = std::move(diagnosis.findings),
                     .methods = std::move(diagnosis.methods),
                     .unchecked = unchecked_parts(model)};
  for (FunctionForecast& function : diagnosis.functions) {
    report.programs.push_back(report_program(model, std::move(function)));
  }
  return report;
}

}  // namespace aneroid
