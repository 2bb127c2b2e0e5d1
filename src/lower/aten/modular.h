#pragma once

#include "rewrite/builder.h"

namespace aneroid::lower {

/// Python's `x % modulus`. Hashes multiply token ids far past int32, Core ML's widest integer,
/// before they take a remainder; so for int64, a constant modulus is applied to each step that made
/// `x`.
Var remainder_of(Var x, Var modulus, bool is_int64);

}  // namespace aneroid::lower
