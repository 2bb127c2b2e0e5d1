#pragma once

#include "ir/tensor.h"
#include "support/files.h"

namespace aneroid {

/// Whether the name ends as a PNG's or a JPEG's does.
bool has_photo_extension(const Path& path);

/// Whether the file starts as one of those does.
bool looks_like_photo(const Bytes& file);

/// The photo as uint8 [height, width, 3] in RGB, turned upright as its Exif data says. Transparency
/// is dropped. Throws an Error for a file that is damaged or too large.
Tensor parse_photo(const Bytes& file);

}  // namespace aneroid
