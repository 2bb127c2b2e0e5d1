#pragma once

#include "formats/torch/exported.h"
#include "ir/model.h"

namespace aneroid {

/// Reads the `torch.export` archive that a model was converted from. Any Error names the file.
torch::ExportedProgram read_source(const Path& path);

/// Gives each op that has no source line that of the node of `source` which it came from. Other
/// converters keep no such record, so ops are matched by the names of their weights and by their
/// own names, and get no line where those leave doubt. Returns whether any op has one.
/// A line that the model stores gets back the folders of its file.
bool attach_source_lines(Model& model, const torch::ExportedProgram& source);

/// Marks for rewriting each function whose lines were stored with their folders, as the first
/// release did, since writing leaves those out. Returns whether there is any.
bool drop_source_folders(Model& model);

}  // namespace aneroid
