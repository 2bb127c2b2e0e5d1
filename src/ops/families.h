#pragma once

#include "ops/registry.h"

// Each family of ops lists its members in the file of the same name.
namespace aneroid::ops {

using Family = std::vector<OpDef>;

/// `family`, with each member marked as one that only moves data.
inline Family moving_data(Family family) {
  for (OpDef& def : family) {
    def.moves_data = true;
  }
  return family;
}

Family binary_ops();
Family compression_ops();
Family control_ops();
Family convolution_ops();
Family creation_ops();
Family detection_ops();
Family indexing_ops();
Family joining_ops();
Family linear_ops();
Family normalization_ops();
Family random_ops();
Family recurrent_ops();
Family reduction_ops();
Family reshaping_ops();
Family resizing_ops();
Family slicing_ops();
Family unary_ops();

}  // namespace aneroid::ops
