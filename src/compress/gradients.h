#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>

#include "compress/tape.h"
#include "support/thread_pool.h"

namespace aneroid::compress {

using Gradients = std::map<ValueId, Tensor>;

/// Random gradients for a call's outputs, such that a small change d anywhere costs the mean of
/// (g·d)²/2 over the draws. That is the KL of logits, and half the square noise of other outputs.
Gradients output_gradients(const Tape& tape, std::mt19937& random);

/// Carries `gradients` back through the call, and shows `visit` that of each value on the way.
/// Across an op with no derivative, an error keeps its size relative to the values. A source that
/// leads to no output with a gradient counts as one itself.
void back_propagate(const Tape& tape, Gradients gradients, const std::vector<ValueId>& sources,
                    std::mt19937& random, const std::shared_ptr<ThreadPool>& pool,
                    const std::function<void(ValueId, const Tensor&)>& visit);

}  // namespace aneroid::compress
