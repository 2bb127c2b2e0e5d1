#pragma once

#include <vector>

#include "ane/model_forecast.h"
#include "rules/rule.h"

namespace aneroid {

/// Sets the `repair` of each finding that `fix` will clear. It knows by repairing a copy.
void promise_repairs(const Model& model, const TargetOptions& target,
                     std::vector<Finding>& findings);

}  // namespace aneroid
