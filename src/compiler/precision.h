#pragma once

#include <set>

#include "ir/function.h"
#include "repairs/repair.h"

namespace aneroid::compiler {

/// How much to keep in fp32, beyond what would overflow or lose an exact integer. Each step keeps
/// more ops from the Neural Engine, and is taken only once the one before has given wrong results.
enum class Caution : uint8_t {
  None,
  /// What leads to a rounding, a comparison or a ranking, where a last bit can change the answer.
  Decisions,
  /// Also what leads to ops that magnify an error, such as `exp` and `sin` of large values.
  Sensitive,
};

/// Which ops compute in fp32 although the program is fp16.
class PrecisionPlan {
 public:
  /// Everything in fp32.
  PrecisionPlan() = default;
  /// `ranges` is null if the program has not been run.
  PrecisionPlan(const Function& function, const ObservedRanges* ranges, Caution caution);

  DType dtype_of(const Op& op) const {
    return is_half_ && !wide_.contains(&op) ? DType::F16 : DType::F32;
  }
  /// The ops on floats that are kept in fp32, in no order.
  const std::set<const Op*>& kept_wide() const { return wide_; }

 private:
  bool is_half_ = false;
  std::set<const Op*> wide_;
};

}  // namespace aneroid::compiler
