#pragma once

#include "rewrite/builder.h"

namespace aneroid::passes {

/// Makes `op` with arguments in the dtypes that Core ML takes for it: `real` for floats, int32 for
/// integers, and numbers for booleans where it takes none.
Vars emit_legal(Builder& builder, const Op& op, std::vector<Given> arguments, DType real);

/// `value` as `dtype`. Throws an Error for a constant integer that does not fit.
Var narrowed(Var value, DType dtype);

}  // namespace aneroid::passes
