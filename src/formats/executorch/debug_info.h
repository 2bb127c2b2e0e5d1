#pragma once

#include "ir/program.h"

namespace aneroid::executorch {

/// Brings a payload's maps between ExecuTorch's debug handles and MIL ops in step with a rewritten
/// program: an entry is dropped if its op is gone, since the profiler would not find it.
void prune_debug_info(ContentTree& files, const Program& program);

}  // namespace aneroid::executorch
