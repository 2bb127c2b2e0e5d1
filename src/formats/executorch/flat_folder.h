#pragma once

#include "support/files.h"

// A folder as one run of bytes: the files, and then a JSON index of them, byte-reversed.

namespace aneroid::executorch {

FileTree unflatten_folder(const Bytes& bytes);
/// The name that the folder had; empty unless that is a plain file name.
std::string flattened_name(const Bytes& bytes);
/// A folder's own files follow its subfolders, so that they can hold a hash of those.
Content flatten_folder(const ContentTree& files);

}  // namespace aneroid::executorch
