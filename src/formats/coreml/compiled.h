#pragma once

#include "ir/program.h"
#include "support/files.h"

namespace aneroid::coreml {

/// Whether these are the files of a .mlmodelc.
bool is_compiled(const FileTree& files);

/// Reads a .mlmodelc: its MIL text, or its stages if it is a pipeline, and its metadata.json if it
/// has one. coremldata.bin has no public format, and is not read.
Program read_compiled(const FileTree& files);

}  // namespace aneroid::coreml
