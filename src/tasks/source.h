#pragma once

#include "formats/torch/exported.h"
#include "ir/model.h"

namespace aneroid {

/// Reads the `torch.export` archive that a model was converted from. Any Error names the file.
torch::ExportedProgram read_source(const Path& path);

/// Gives each op that has no source line that of the node of `source` which it came from. Other
/// converters keep no such record, so ops are matched by the names of their weights and by their
/// own names, and get no line where those leave doubt. Returns whether any op has one.
bool attach_source_lines(Model& model, const torch::ExportedProgram& source);

}  // namespace aneroid
