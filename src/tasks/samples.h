#pragma once

#include "repairs/treatment.h"
#include "tasks/run.h"

namespace aneroid {

/// A repeatable tensor: normal floats, fair booleans, or integers from 0 up to `bound`.
Tensor random_tensor(const Type& type, uint64_t seed, int64_t bound);

/// The number of entries in the shortest axis that the model indexes with values from a run.
int64_t index_bound(const Model& model);

/// Inputs for three steps. Integers are valid indices, with the first and the last among them; a
/// lone integer counts the steps, as a position does. The last step has zeros, ones and tiny
/// floats.
Steps generate_inputs(const Model& model, const std::vector<Runner::Port>& ports);

/// Runs the model in fp32 and notes how large each value gets, by the name of each function's site.
std::map<std::string, ObservedRanges> observe_ranges(const Model& model, const Steps& steps,
                                                     RunOptions options);

}  // namespace aneroid
