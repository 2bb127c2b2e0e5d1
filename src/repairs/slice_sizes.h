#pragma once

#include "ir/function.h"

namespace aneroid::repairs {

/// Gives each slice from `start` to `start + n` its fixed size, and so the ops that follow it.
/// Returns how many slices it changed.
int size_hidden_slices(Function& function);

}  // namespace aneroid::repairs
