#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ane/method_forecast.h"
#include "ir/model.h"

namespace aneroid {

/// A target as a user names it. An empty field takes its default.
struct TargetNames {
  std::string device;
  std::string os;
  std::string units;
};

struct TargetOptions {
  const Chip* chip = &chip_named("a17pro");
  /// By default each function's own minimum OS, or any later one.
  std::optional<int> os;
  /// By default those that a .pte asks for, else the CPU and the Neural Engine.
  std::optional<ComputeUnits> units;
};

/// Throws an Error with a suggestion for a name that is not known.
TargetOptions options_for(const TargetNames& target);

/// The options with their defaults filled in for the function at `site`.
Target target_for(const Model& model, const FunctionSite& site, const TargetOptions& options);

struct FunctionForecast {
  FunctionSite site;
  Target target;
  Forecast forecast;
  std::shared_ptr<const Graph> graph;
};

/// Points into the model, which must outlive it.
struct ModelForecast {
  /// In step with `function_sites`.
  std::vector<FunctionForecast> functions;
  /// The methods of a .pte that have instructions.
  std::vector<MethodForecast> methods;

  /// The time of one call of each method, or of each function, added up.
  double total_ms() const;
};

ModelForecast forecast_model(const Model& model, const TargetOptions& options);

}  // namespace aneroid
