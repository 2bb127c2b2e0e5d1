#pragma once

#include "ir/model.h"

namespace aneroid::executorch {

bool looks_like_pte(const Bytes& file);

/// Reads a .pte file. The model refers to `file`, and copies no weights. Every index in the
/// result is in range, and every planned tensor lies inside its arena.
Model read_pte(const Bytes& file);

/// A .pte file for a model that has a host. Throws an Error if it would lose anything.
Content write_pte(const Model& model);

}  // namespace aneroid::executorch
