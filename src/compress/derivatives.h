#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "compress/tape.h"
#include "ops/convolution.h"
#include "support/thread_pool.h"

namespace aneroid::compress {

/// Whether the derivative of `op` depends on the floats that it read.
bool derivative_reads_operands(const Op& op, const UseDef& uses);

/// A share of the gradient of a value, in fp32 and in its shape.
using GradientShare = std::pair<ValueId, Tensor>;

/// The gradients of the operands of `op`, given those of its results, of which some may be absent.
/// Nothing if the op, or this form of it, has no derivative here.
std::optional<std::vector<GradientShare>> operand_gradients(
    const Tape& tape, const Op& op, const std::vector<std::optional<Tensor>>& results,
    const std::shared_ptr<ThreadPool>& pool);

/// How the windows of a convolution move over an input of the shape `input`.
std::vector<ops::Window> windows_over(const Shape& input, const Function& function, const Op& op);

}  // namespace aneroid::compress
