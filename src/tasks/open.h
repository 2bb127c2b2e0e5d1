#pragma once

#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Opens a model of any form, with the .ptd files in `data` if it is a .pte that has external
/// tensors. Any Error names the file.
Model open_model(const Path& path, const std::vector<Path>& data = {});

/// Throws an Error if writing `output` would change `input`.
void require_separate(const Path& output, const Model& input);

}  // namespace aneroid
