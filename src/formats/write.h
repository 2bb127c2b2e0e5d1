#pragma once

#include "ir/model.h"

namespace aneroid {

/// Writes a .pte if the model has a host, and else a .mlpackage; whole or not at all.
void write_model(const Model& model, const Path& path);

/// What `write_model` would write, which takes no reading of weights to find.
uint64_t written_bytes(const Model& model);

/// Throws an Error unless every function that has been made or rewritten is within what Core ML
/// takes and coremltools does not check: ranks, dtypes, names, and a description that agrees with
/// the function and with the delegate's arguments.
void check_writable(const Model& model);

/// What more is asked of a model that Aneroid made whole, and cannot be of one that it was given:
/// that every default is spelled out, and that each function has an input if its OS needs one.
void check_compiled(const Model& model);

}  // namespace aneroid
