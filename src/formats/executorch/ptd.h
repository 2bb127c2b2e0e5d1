#pragma once

#include <map>
#include <string>

#include "ir/host.h"

// A .ptd file holds the tensors that a .pte file marks as external.

namespace aneroid::executorch {

bool looks_like_ptd(const Bytes& file);

/// Each tensor's data by its name. In the older layout, it may run on past the tensor's end.
std::map<std::string, Bytes> read_ptd(const Bytes& file);

/// Gives the host's external tensors the data that `file` has for them.
void attach_ptd(Host& host, const Bytes& file);

}  // namespace aneroid::executorch
