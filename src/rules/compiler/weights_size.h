#pragma once

#include "ane/target.h"

namespace aneroid {

/// The most bytes of weights that one program should have on `chip`.
int64_t advised_weight_bytes(const Chip& chip);

}  // namespace aneroid
