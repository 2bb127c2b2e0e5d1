#pragma once

#include <string>
#include <vector>

#include "formats/torch/exported.h"

namespace aneroid::torch {

/// For each result, the keys that lead to it in the dictionaries that the module returns, joined
/// by "_"; empty where there are none. The list is empty if the archive does not tell.
std::vector<std::string> result_names(const ExportedProgram& program);

}  // namespace aneroid::torch
