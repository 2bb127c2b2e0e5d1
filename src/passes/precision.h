#pragma once

#include <set>

#include "analysis/ranges.h"
#include "lower/exported.h"

namespace aneroid::passes {

/// The results of the ops whose arguments may need fp32: where a last bit can change a rounding, a
/// comparison or a ranking, and where an error is magnified, as by `exp`.
std::vector<ValueId> sensitive_results(const Function& function);

/// Which ops compute in fp32 although the program is fp16. It knows ops by their addresses, so it
/// holds for the program that it was made from and not for a copy.
class PrecisionPlan {
 public:
  /// Everything in fp32.
  PrecisionPlan() = default;
  /// `ranges` is null if the program has not been run.
  /// What leads to a result in `exact` is kept in fp32 too, from the last layer on.
  PrecisionPlan(const lower::LoweredProgram& program, const ObservedRanges* ranges,
                const std::set<ValueId>& exact);

  DType dtype_of(const Op& op) const {
    return is_half_ && !wide_.contains(&op) ? DType::F16 : DType::F32;
  }
  /// The ops on floats that are kept in fp32, in no order.
  const std::set<const Op*>& kept_wide() const { return wide_; }

 private:
  bool is_half_ = false;
  std::set<const Op*> wide_;
};

}  // namespace aneroid::passes
