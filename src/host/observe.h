#pragma once

#include "analysis/ranges.h"
#include "host/runner.h"

namespace aneroid {

/// Runs the model in fp32 and notes how large each value gets.
ModelRanges observe_ranges(const Model& model, const Steps& steps, RunOptions options);

}  // namespace aneroid
