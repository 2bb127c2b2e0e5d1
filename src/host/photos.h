#pragma once

#include "ir/tensor.h"

namespace aneroid {

/// Whether `array` is as `parse_photo` gives one: uint8 [height, width, 3].
bool is_photo(const Tensor& array);

/// The photo as a model's image input takes it: whole numbers from 0 to 255 in fp32, stretched to
/// `shape`, which is [1, channels, height, width]. One channel is grey.
Tensor pixels_of(const Tensor& photo, const Shape& shape, bool is_bgr);

}  // namespace aneroid
