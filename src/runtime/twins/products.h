#pragma once

#include "runtime/twins/twin.h"

namespace aneroid::twins {

/// Fills `y` from the rows of `x`, and adds the op's `bias` if it has one.
using RowProduct = std::function<void(const Inputs& inputs, const Tensor& x, Output& y)>;

/// The product with the transpose of a parameter [n, ...]. `parameter` must outlive it.
RowProduct row_product(const Site& site, std::string_view parameter);

}  // namespace aneroid::twins
