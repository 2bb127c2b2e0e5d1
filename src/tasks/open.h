#pragma once

#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Opens a model of any form, with the .ptd files in `data` if it is a .pte that has external
/// tensors. Any Error names the file.
Model open_model(const Path& path, const std::vector<Path>& data = {});

/// Throws an Error that names the model's kind and the way forward, unless it has ExecuTorch
/// methods or an ML Program.
void require_program(const Model& model);

}  // namespace aneroid
