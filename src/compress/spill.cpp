#include "compress/spill.h"

#include <fstream>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "support/error.h"

namespace aneroid::compress {

Tensor Spill::keep(const Tensor& tensor) {
  // A process has only so many mappings.
  constexpr int64_t kWorthAFile = 1 << 18;
  if (tensor.byte_size() <= room_ || tensor.byte_size() < kWorthAFile) {
    room_ -= tensor.byte_size();
    return tensor;
  }
  const Path path = (folder_ ? *folder_ : folder_.emplace()).path() / "tensor";
  std::ofstream file(path, std::ios::binary);
  file << tensor.bytes().view();
  file.close();
  require(file.good(), "{}: it has no room for working data; TMPDIR names another folder",
          folder_->path().parent_path().string());
  Tensor mapped(tensor.dtype(), tensor.shape(), map_file(path));
  // The space is then freed with the mapping, however the process ends.
  std::filesystem::remove(path);
  return mapped;
}

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace aneroid::compress
