#pragma once

#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Writes each Core ML payload of a .pte as it was read, where ExecuTorch's own extractor does: to
/// `folder`/model_1/lowered_module and so on, or under its key if methods share it. `folder` must
/// be new or empty. Returns the folders that hold the models.
std::vector<Path> extract(const Model& model, const Path& folder);

/// Writes one function of a Core ML model as a package of its own, in which it is `main`.
void extract_function(const Model& model, const std::string& name, const Path& output);

}  // namespace aneroid
