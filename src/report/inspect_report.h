#pragma once

#include <string>

#include "tasks/inspect.h"

namespace aneroid {

std::string to_text(const InspectReport& report, bool colour = false);
std::string to_json(const InspectReport& report);

}  // namespace aneroid
