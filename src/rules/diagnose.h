#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ane/forecast.h"
#include "ane/method_forecast.h"
#include "rules/rule.h"

namespace aneroid {

struct DiagnoseOptions {
  const Chip* chip = &chip_named("a17pro");
  /// By default each function's own minimum OS, or any later one.
  std::optional<int> os;
  /// By default those that a .pte asks for, else the CPU and the Neural Engine.
  std::optional<ComputeUnits> units;
  /// Ids of rules not to run.
  std::vector<std::string> silenced;
};

struct FunctionForecast {
  FunctionSite site;
  Target target;
  Forecast forecast;
  std::shared_ptr<const Graph> graph;
};

/// What is forecast and found for one model. Points into the model, which must outlive it.
struct Diagnosis {
  /// In step with `function_sites`.
  std::vector<FunctionForecast> functions;
  /// The methods of a .pte that have instructions.
  std::vector<MethodForecast> methods;
  /// By severity; then wrong results, failures and lost time; then the most costly first.
  std::vector<Finding> findings;
};

/// The options with their defaults filled in for the function at `site`.
Target target_for(const Model& model, const FunctionSite& site, const DiagnoseOptions& options);

/// Forecasts every function and method, and runs every rule. Reads no bulk weights.
Diagnosis diagnose(const Model& model, const DiagnoseOptions& options = {});

}  // namespace aneroid
