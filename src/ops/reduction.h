#pragma once

#include "ops/call.h"

namespace aneroid::ops {

/// For each axis of `x`, whether it is among `axes`. All are if that parameter is left out.
std::vector<bool> reduced_axes(const OpCall& call);

/// The order of axes that puts the marked ones last.
std::vector<int64_t> marked_last(const std::vector<bool>& marked);

}  // namespace aneroid::ops
