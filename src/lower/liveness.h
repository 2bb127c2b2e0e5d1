#pragma once

#include <vector>

#include "formats/torch/exported.h"

namespace aneroid::lower {

/// Whether the node may change one of its arguments. An op of another library may.
bool may_write(const torch::Node& node);

/// By node, whether an output or a write depends on it. Assertions lead to neither.
std::vector<bool> needed_nodes(const torch::FxGraph& graph);

}  // namespace aneroid::lower
