#pragma once

#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Opens a model of any form, with the .ptd files in `data` if it is a .pte that has external
/// tensors. Any Error names the file.
Model open_model(const Path& path, const std::vector<Path>& data = {});

/// A PyTorch program as a model that can be run and inspected, in fp32 and int64. It is what
/// `open_model` gives for a .pt2. Messages call it `path`.
Model source_model(std::shared_ptr<const torch::ExportedProgram> program, const std::string& path);

/// Throws an Error if writing `output` would change `input`.
void require_separate(const Path& output, const Model& input);

/// Throws an Error that names the model's kind and the way forward, unless it has ExecuTorch
/// methods or an ML Program.
void require_program(const Model& model);

}  // namespace aneroid
