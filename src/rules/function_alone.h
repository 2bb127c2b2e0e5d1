#pragma once

#include "ir/model.h"

namespace aneroid {

/// A model whose only function is a copy of the one at `site`. Its methods hold that function's
/// `calls`, with their arguments, and nothing else. A repair does to it what it would do to
/// `model`, and changes its forecast by as much.
Model function_alone(const Model& model, const FunctionSite& site,
                     const std::vector<CallSite>& calls);

}  // namespace aneroid
