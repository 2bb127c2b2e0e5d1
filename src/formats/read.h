#pragma once

#include "ir/model.h"

namespace aneroid {

/// Opens a .pte, .mlpackage, .mlmodelc, .mlmodel or .mil, or a zipped folder, told by content.
/// Of a .pt2 it gives only the `source`, which is for the compiler to lower.
/// Files are mapped, and no weights are read. Any Error names `path`.
Model read_model(const Path& path);

/// The same for one file's bytes, with no files beside it.
Model parse_model(const Bytes& file);

/// Whether `path` is named as one of those kinds.
bool has_model_extension(const Path& path);

/// Gives a .pte's external tensors their data from the .ptd file at `path`.
void attach_data(Model& model, const Path& path);

/// Whether `path` is a folder with the files of a Core AI model.
bool is_core_ai_folder(const Path& path);

}  // namespace aneroid
