#pragma once

#include "ops/call.h"

namespace aneroid::ops {

/// The `perm` of a `transpose`, checked and counted from the front.
std::vector<int64_t> permutation_of(const OpCall& call);

}  // namespace aneroid::ops
