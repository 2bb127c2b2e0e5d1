#pragma once

#include <functional>
#include <string_view>

#include "formats/json.h"
#include "formats/torch/exported.h"

namespace aneroid::torch {

ValueInfo read_tensor_info(const Json& json);

using AttributeFinder = std::function<ExportedProgram::Input(const std::string&)>;

/// Reads the JSON of `torch.export`'s schema 8. `find_data` gives each attribute by name.
ExportedProgram read_program_json(std::string_view text, const AttributeFinder& find_data);

}  // namespace aneroid::torch
