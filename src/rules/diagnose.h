#pragma once

#include <string>
#include <vector>

#include "analysis/ranges.h"
#include "ane/model_forecast.h"
#include "rules/rule.h"

namespace aneroid {

struct Diagnosis : ModelForecast {
  /// By severity; then wrong results, failures and lost time; then the most costly first.
  std::vector<Finding> findings;
};

/// Forecasts the model, and runs every rule whose id is not `silenced`. Reads no bulk weights.
Diagnosis diagnose(const Model& model, const TargetOptions& options = {},
                   const std::vector<std::string>& silenced = {}, const ModelRanges& ranges = {});

}  // namespace aneroid
