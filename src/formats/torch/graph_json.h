#pragma once

#include <functional>
#include <string_view>

#include "formats/json.h"
#include "formats/torch/exported.h"

namespace aneroid::torch {

ValueInfo read_tensor_info(const Json& json);

/// Reads the JSON of `torch.export`'s schema 8. `find_data` gives each attribute's tensor by name.
ExportedProgram read_program_json(std::string_view text,
                                  const std::function<Tensor(const std::string&)>& find_data);

}  // namespace aneroid::torch
