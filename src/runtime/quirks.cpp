#include "runtime/quirks.h"

#include <algorithm>
#include <cmath>

#include "ops/slicing.h"
#include "support/small_floats.h"

namespace aneroid {
namespace {

// sbryngelson/ane-guide, part-1-machine/03-numerics.md; measured by several on M1 to M6.
constexpr float kProductOverflow = 32768;
// sbryngelson/ANEForge, bench/results/ROOFLINES.md; measured on M1 and M2 Pro, absent on M4 and M5.
constexpr float kSliceLimit = 4094;
// apple/coremltools#2687; measured on M4.
constexpr float kSoftplusLimit = 10.3945F;

template <typename Change>
Tensor changed(const Tensor& result, Change change) {
  Tensor copy = result.clone();
  auto* values = copy.mutable_data<float>();
  for (int64_t i = 0; i < copy.count(); ++i) {
    values[i] = change(values[i], i);
  }
  return copy;
}

Tensor infinite_above(const Tensor& result, float limit) {
  return changed(result, [&](float y, int64_t) {
    return std::abs(y) > limit ? std::copysign(INFINITY, y) : y;
  });
}

bool is_offset_slice(const OpCall& call) {
  return call.op.type.starts_with("slice_by_") && !call.shape("x").empty() &&
         ops::sliced_view(call).offset % call.shape("x").back() != 0;
}

}  // namespace

Tensor with_quirks(const Quirks& quirks, const OpCall& call, Tensor result) {
  if (call.results[0].dtype != DType::F16 || result.count() == 0 ||
      (quirks.on_neural_engine && !quirks.on_neural_engine(call.op))) {
    return result;
  }
  const std::string& type = call.op.type;
  if (type == "conv" || type == "conv_transpose" || type == "linear" || type == "matmul") {
    return infinite_above(result, std::nextafter(kProductOverflow, 0.0F));
  }
  if ((quirks.chip.starts_with("m1") || quirks.chip.starts_with("m2")) && is_offset_slice(call)) {
    return infinite_above(result, kSliceLimit);
  }
  if (type == "softplus") {
    return changed(result, [x = call.tensor("x").data<float>()](float y, int64_t i) {
      return x[i] > kSoftplusLimit ? 0 : y;
    });
  }
  // apple/coremltools#2690: the result falls to 0 once the sum of exponentials leaves fp16's range.
  if (type == "reduce_log_sum_exp") {
    return changed(result, [](float y, int64_t) { return y > std::log(kHalfMax) ? 0 : y; });
  }
  return result;
}

}  // namespace aneroid
