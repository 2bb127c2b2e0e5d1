#pragma once

#include <cstdint>

namespace aneroid::kernels {

/// The instruction sets that the kernels were compiled for, as Highway's target bits.
int64_t compiled_targets();

/// The name of the instruction set that the kernels use on this processor, such as "AVX2".
const char* active_target();

}  // namespace aneroid::kernels
