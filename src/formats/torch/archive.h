#pragma once

#include "formats/torch/exported.h"
#include "support/files.h"

namespace aneroid::torch {

/// Whether a zip's files are PyTorch's, of any age or kind.
bool is_archive(const FileTree& files);

/// Reads the files of a .pt2 from torch 2.9 or later. Nothing is ever unpickled: an archive that
/// would need it is refused, with how to save it again.
ExportedProgram read_archive(const FileTree& files);

/// Reads a program's JSON, whose attributes are given by name.
ExportedProgram read_program(std::string_view json,
                             const std::map<std::string, Tensor>& attributes);

}  // namespace aneroid::torch
