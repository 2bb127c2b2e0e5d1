#pragma once

#include "host/core_ai.h"
#include "tasks/compile.h"

namespace aneroid {

/// Turns the report on `package` into one on the Core AI model that was made from it. Placement and
/// time were fitted to Core ML's planner, so all that rests on them goes.
void speak_of_core_ai(CompileReport& report, const Model& package,
                      const std::vector<KeptBuffer>& buffers);

}  // namespace aneroid
