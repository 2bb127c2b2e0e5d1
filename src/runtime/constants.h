#pragma once

#include <unordered_map>

#include "ops/call.h"

namespace aneroid {

/// A function's constants, each expanded or widened only if an op asks for it that way, and once.
/// References stay good for as long as this lives.
class Constants {
 public:
  Constants(const Function& function, const UseDef& uses) : function_(function), uses_(uses) {}
  Constants(const Constants&) = delete;
  Constants& operator=(const Constants&) = delete;

  bool holds(ValueId id) const { return uses_.is_constant(id); }
  /// The `constexpr_*` op that makes `id`, or null.
  const Op* expression(ValueId id) const;
  /// The call of a `constexpr_*` op, with all of its arguments and its checked result types.
  OpCall call_of(const Op& expression);

  /// The value in its declared dtype. A compressed weight is expanded when its bytes are read.
  const Tensor& declared(ValueId id);
  /// The value as a session holds it, ready for `Tensor::data`.
  const Tensor& widened(ValueId id);

 private:
  using Cache = std::unordered_map<ValueId, Tensor>;

  const Tensor& expanded(ValueId id);
  std::vector<Tensor> evaluate_expression(const Op& expression);

  const Function& function_;
  const UseDef& uses_;
  Cache deferred_;
  Cache expanded_;
  Cache widened_;
  int depth_ = 0;
};

}  // namespace aneroid
