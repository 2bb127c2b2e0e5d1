#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace aneroid {

/// A classifier's labels, from a text with one on each line. Throws an Error that names the file.
std::vector<std::string> read_labels(const Path& file);

}  // namespace aneroid
