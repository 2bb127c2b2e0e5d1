#pragma once

#include <cstdint>

namespace aneroid {

/// Where ExecuTorch plans the buffers that methods share. It is taken to start as zeros.
constexpr uint32_t kSharedArena = 2;

}  // namespace aneroid
