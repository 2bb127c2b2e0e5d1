#pragma once

#include "ops/call.h"

namespace aneroid::ops {

/// `index` counted from the front of an axis of `size`. Throws an Error if it is out of range, as
/// a negative one is from iOS 17.
int64_t checked_index(const OpCall& call, int64_t index, int64_t size);

}  // namespace aneroid::ops
