#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Makes the app pass each layer of a stacked cache itself, where a method now copies the layers
/// out of an input and uses it for nothing else. Returns whether any method changed.
bool expose_cache_layers(Model& model);

/// A line for each way of calling the model: "forward(tokens: int64[1, 1], ...) -> ...".
std::vector<std::string> calling_convention(const Model& model);

/// The portable kernels that `after` calls and `before` did not.
std::vector<std::string> new_kernels(const Model& before, const Model& after);

/// The methods that call Core ML, or the functions of a lone program.
std::vector<std::string> entry_points(const Model& model);

}  // namespace aneroid
