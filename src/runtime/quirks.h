#pragma once

#include "runtime/session.h"

namespace aneroid {

/// `result`, the fp16 result of `call` as a session stores it, changed as published reports say
/// that the Neural Engine changes it. A model of those reports, not of the hardware's bits.
Tensor with_quirks(const Quirks& quirks, const OpCall& call, Tensor result);

}  // namespace aneroid
