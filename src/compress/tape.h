#pragma once

#include <vector>

#include "compress/spill.h"
#include "ir/function.h"

namespace aneroid::compress {

/// What one call of a function computed, as far as its derivatives need it.
class Tape {
 public:
  /// Derivatives are wanted for `sources`, and so for all that follows them. The arguments must
  /// outlive this.
  Tape(const Function& function, const std::vector<ValueId>& sources, Spill& spill);

  /// `value` must not change afterwards.
  void record(ValueId id, const Tensor& value);

  const Function& function() const { return function_; }
  /// Whether it is a float that follows a source, and was recorded.
  bool has_gradient(ValueId id) const { return entry(id).is_active && entry(id).is_recorded; }
  bool is_constant(ValueId id) const { return uses_.is_constant(id); }
  const Op* producer(ValueId id) const { return uses_.producer(id); }
  const Shape& shape(ValueId id) const;
  /// Of a sample of its elements, without masks.
  double mean_square(ValueId id) const { return entry(id).mean_square; }
  /// A constant as it is stored, or a value that was kept. Throws an Error for any other.
  Tensor value(ValueId id) const;

 private:
  struct Entry {
    bool is_active = false;
    bool is_needed = false;
    bool is_recorded = false;
    Shape shape;
    double mean_square = 0;
    std::optional<Tensor> value;
  };

  const Entry& entry(ValueId id) const { return entries_[static_cast<size_t>(id)]; }
  Entry& entry(ValueId id) { return entries_[static_cast<size_t>(id)]; }

  const Function& function_;
  UseDef uses_;
  Spill& spill_;
  std::vector<Entry> entries_;
};

}  // namespace aneroid::compress
