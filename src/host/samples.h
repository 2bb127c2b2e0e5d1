#pragma once

#include "host/runner.h"

namespace aneroid {

/// A repeatable tensor: normal floats, fair booleans, or integers from 0 up to `bound`.
Tensor random_tensor(const Type& type, uint64_t seed, int64_t bound);

/// The number of entries in the shortest axis that the model indexes with values from a run.
int64_t index_bound(const Model& model);

/// By the position of each input whose shape may vary, its description.
using FlexibleInputs = std::map<size_t, Feature>;

FlexibleInputs flexible_inputs_of(const Model& model, const std::string& method);

/// The positions of the integer inputs that are 1 for tokens and 0 for padding.
std::vector<size_t> padding_masks(const Model& model, const std::string& method,
                                  const std::vector<Runner::Input>& inputs);

/// Inputs for three steps, which suit what `model` does with each: tokens, positions, masks and so
/// on. Flexible ones get three sizes. `bound` is the model's `index_bound`, for the integers whose
/// use cannot be followed.
Steps generate_inputs(const Model& model, const RunOptions& options, const FlexibleInputs& flexible,
                      int64_t bound);

}  // namespace aneroid
