#pragma once

#include "ir/model.h"

namespace aneroid::passes {

/// Cuts a program into pieces of at most `limit` bytes of weights: delegate calls in a row if the
/// model has a host that calls it, and else a pipeline. Returns how many; throws an Error if it
/// cannot.
int cut_into_pieces(Model& model, int program, double limit, bool as_pipeline);

}  // namespace aneroid::passes
