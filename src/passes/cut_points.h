#pragma once

#include <vector>

#include "ir/function.h"

namespace aneroid::passes {

/// Where to cut `function` into `count` pieces of at most `limit` bytes of weights, so that as few
/// bytes as can be pass between them: the index in the body of each piece's first op. No cut parts
/// the uses of a state. Empty if there is no way.
std::vector<size_t> choose_cuts(const Function& function, int count, double limit);

/// The ops from each start to the next as a function of its own, with the constants that it uses.
/// Its inputs and outputs are, by name, those of `function` and what passes between the pieces.
std::vector<Function> cut_function(const Function& function, const std::vector<size_t>& starts);

/// Moves each read of a state down to its first use, and each write up to where its value is ready.
void tighten_state_ops(Function& function);

}  // namespace aneroid::passes
