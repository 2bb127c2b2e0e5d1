#pragma once

#include <optional>

#include "ir/tensor.h"
#include "support/files.h"

namespace aneroid::compress {

/// Holds tensors in memory up to a limit, and then in mapped files, which the system may page out.
class Spill {
 public:
  explicit Spill(int64_t most_bytes = int64_t{256} << 20) : room_(most_bytes) {}

  /// A tensor equal to `tensor`, which may outlive this.
  Tensor keep(const Tensor& tensor);

 private:
  int64_t room_;
  std::optional<TemporaryFolder> folder_;
};

/// Hands the memory of what was spilled back to the system. glibc would keep it, in pieces that the
/// next stage's larger tensors do not fit into.
void release_freed_memory();

}  // namespace aneroid::compress
