#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/tensor.h"
#include "support/files.h"

namespace aneroid {

/// Arrays by name, in the order of their file.
using Arrays = std::vector<std::pair<std::string, Tensor>>;

/// Reads NumPy's .npz, plain or compressed, or a .npy, whose one array is called "arr_0". Either
/// byte order and Fortran order are taken; nothing is unpickled.
Arrays parse_arrays(const Bytes& file);

/// The same from a path, which any Error names.
Arrays read_arrays(const Path& path);

/// An .npy file. A dtype that NumPy lacks is widened to one that it has.
Content write_npy(const Tensor& given);

/// An .npz file of such arrays.
Content write_npz(const Arrays& arrays);

/// The NumPy dtype nearest to `dtype` that holds all its values.
DType numpy_dtype(DType dtype);

}  // namespace aneroid
