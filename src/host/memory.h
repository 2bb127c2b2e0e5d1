#pragma once

#include <memory>
#include <vector>

#include "ir/host.h"

namespace aneroid {

/// The values of a method while it runs. Planned tensors lie in arenas at their planned offsets, so
/// that a plan which lets two live tensors overlap goes as wrong here as on a device.
class MethodMemory {
 public:
  /// The arenas, but for the shared one, start out filled with `filler`; ExecuTorch makes no
  /// promise about that.
  MethodMemory(const Method& method, uint8_t filler);

  /// With each tensor's current shape.
  const std::vector<HostValue>& values() const { return values_; }

  /// A tensor, or a number as one of rank 0. It may be a view that the next write changes.
  Tensor read(int index) const;
  /// Whether the tensor at `index` can take this shape.
  bool fits(int index, const Shape& shape) const;
  /// Converts `value` to the dtype at `index`. Throws an Error unless it fits.
  void write(int index, const Tensor& value);
  /// Makes `to` another name for `from`.
  void move(int from, int to);

 private:
  /// Null for a tensor that is not planned.
  uint8_t* address(const HostTensor& tensor) const;

  struct Storage {
    /// What the tensor was declared as; its shape is the bound.
    const HostTensor* declared = nullptr;
    /// The elements, if it is neither planned nor constant.
    std::shared_ptr<std::optional<Tensor>> own;
  };

  std::vector<HostValue> values_;
  std::vector<Storage> storage_;
  std::vector<std::shared_ptr<uint8_t>> arenas_;
};

}  // namespace aneroid
