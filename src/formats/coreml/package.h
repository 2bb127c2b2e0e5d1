#pragma once

#include "ir/program.h"
#include "support/files.h"

namespace aneroid::coreml {

/// Whether these are the files of a .mlpackage.
bool is_package(const FileTree& files);

/// Reads a .mlpackage through its manifest.
Program read_package(FileTree files);

/// The files of a .mlpackage that holds `program`, with whatever else its own package held.
ContentTree write_package(const Program& program);

}  // namespace aneroid::coreml
