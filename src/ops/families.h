#pragma once

#include "ops/registry.h"

// Each family of ops lists its members in the file of the same name.
namespace aneroid::ops {

using Family = std::vector<OpDef>;

/// Traits, and the names of the ops that have them, separated by spaces. No names means all.
struct Mark {
  Traits traits;
  std::string_view names;
};

Family marked(Family family, std::initializer_list<Mark> marks);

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
