#pragma once

#include <functional>

#include "ir/function.h"

// Rewrites that keep results and avoid overflow in fp16. They work in any float dtype, so the
// compiler applies them before it chooses one. Each returns how many places it changed.

namespace aneroid::repairs {

/// Divides values by their largest magnitude before they are squared and summed, as in an RMSNorm.
/// `is_wanted` is given the square and the sum.
int rescale_square_sums(Function& function,
                        const std::function<bool(const Op&, const Op&)>& is_wanted);

/// Raises the constants that mask a softmax from minus infinity, or near it, to a finite value.
/// Other users of those constants keep them as they are.
int soften_softmax_masks(Function& function);

}  // namespace aneroid::repairs
