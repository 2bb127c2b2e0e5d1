#pragma once

#include "ops/call.h"
#include "ops/view.h"

namespace aneroid::ops {

/// The elements of `x` that a `slice_by_index` or `slice_by_size` with known arguments takes.
/// Squeezed axes are still there.
View sliced_view(const OpCall& call);
/// The same, where `x` is itself a view.
View sliced_view(const OpCall& call, View x);

/// The elements of `x` that a `slice_update` with known arguments overwrites. Throws an Error if
/// `update` has another shape.
View updated_view(const OpCall& call);

}  // namespace aneroid::ops
