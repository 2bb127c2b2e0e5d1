#pragma once

#include "formats/torch/exported.h"

namespace aneroid::lower {

/// Whether the graph has any, or one that is nested in it.
bool has_complex_values(const torch::FxGraph& graph);

/// The graph with each complex tensor as two real ones. A complex input or output becomes pairs
/// along a new last axis.
///
/// An op that is linear is done to each part, which keeps its views and writes as they were. Any
/// other becomes `complex::NAME`. That gets the imaginary part of `x` as `x_imag`, and gives both
/// parts of each complex result.
torch::FxGraph in_real_parts(const torch::FxGraph& graph);

}  // namespace aneroid::lower
