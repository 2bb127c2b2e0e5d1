#pragma once

#include <optional>
#include <vector>

#include "compress/grid.h"
#include "compress/inventory.h"
#include "compress/rotation.h"

namespace aneroid::compress {

/// A weight as a file is to hold it.
struct Encoded {
  Form form;
  Tensor codes;
  /// The scales of integers or the palettes of indices, in the shape that their decoder takes.
  Tensor table;
  /// For a scaled palette.
  Tensor row_scales;
  /// Null unless it is for rotated inputs.
  const Rotation* rotation = nullptr;
};

Encoded encode(const Form& form, const Grid& grid, Tensor codes);

/// A weight of the right size with made-up values, which differ for each `number`.
Encoded stand_in(const Form& form, const Shape& shape, int number);

/// Makes the layers of `function` read `weights`, which are in step with the inventory's. It is the
/// inventory's function `index`, or a rewrite of that. Returns how many weights it now decodes.
int emit(const Inventory& inventory, int index, const std::vector<Encoded>& weights,
         Function& function);

}  // namespace aneroid::compress
