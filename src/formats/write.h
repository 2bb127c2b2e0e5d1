#pragma once

#include "ir/model.h"

namespace aneroid {

/// Writes a .pte if the model has a host, and else a .mlpackage; whole or not at all.
void write_model(const Model& model, const Path& path);

/// Throws an Error unless every function that has been made or rewritten is within what Core ML
/// takes and coremltools does not check: ranks, dtypes, names, and a description that agrees with
/// the function and with the delegate's arguments.
void check_writable(const Model& model);

}  // namespace aneroid
