#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/torch/exported.h"

namespace aneroid::compiler {

// What the programs of several methods have in common.

/// The identities, as `lower::buffer_identity` gives them, of the attributes that `program` writes.
std::set<std::string> written_buffers(const torch::ExportedProgram& program);

/// Whether two of the programs seem to hold the same weight, judged by its type and first values.
bool share_a_weight(const std::vector<const torch::ExportedProgram*>& programs);

}  // namespace aneroid::compiler
