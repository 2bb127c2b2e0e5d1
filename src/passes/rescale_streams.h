#pragma once

#include "analysis/flow.h"
#include "analysis/ranges.h"

namespace aneroid::passes {

/// Whether the result of `op` grew past kLargestSafe in `ranges`, and rescaling can bring it back.
bool starts_large_stream(const Graph& graph, const Flow& flow, const ObservedRanges& ranges,
                         const Op& op);

/// Holds each value that is too large for fp16, or too small after a tiny constant, as that value
/// times a power of two, until a norm or a layer brings it back. No weight changes. Returns how
/// many ops it changed.
int rescale_streams(Function& function, const ObservedRanges& ranges);

}  // namespace aneroid::passes
