#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace aneroid {

/// The results of `op`, of these `types`, if they are better stored than computed: its arguments
/// are plain constants and the results are not far larger, or the results are empty. A large result
/// is computed only when it is read.
std::optional<std::vector<Tensor>> fold(const Function& function, const Op& op,
                                        const std::vector<Type>& types);

/// Moves the constant arguments of a `constexpr_*` into the op, where Core ML expects them:
/// attributes before iOS 18, and values in place from then on. Leaves any other op alone.
void embed_constants(Function& function, Op& op);

}  // namespace aneroid
