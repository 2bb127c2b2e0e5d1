#pragma once

#include <vector>

#include "ir/model.h"

namespace aneroid {

/// Writes each Core ML payload of a .pte, unchanged, as ExecuTorch's own extractor does: to
/// `folder`/model_1, model_2 and so on, or under its key if methods share it. `folder` must be new
/// or empty. Returns the payloads' folders.
std::vector<Path> extract(const Model& model, const Path& folder);

}  // namespace aneroid
