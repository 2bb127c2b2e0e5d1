// Limits, tables and reported faults, which change a result once it has been computed.
#include <algorithm>
#include <cmath>

#include "ir/core_ml_facts.h"
#include "ops/slicing.h"
#include "ops/traits.h"
#include "runtime/engine/engine.h"
#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/tasks.h"
#include "support/small_floats.h"

namespace aneroid::engine {
namespace {

// sbryngelson/ANEForge, bench/results/ROOFLINES.md; measured on M1 and M2 Pro, absent on M4 and M5.
constexpr float kSliceLimit = 4094;

template <typename Change>
Tensor changed(ThreadPool& pool, const Tensor& result, Change change) {
  Tensor copy = Tensor::allocate(DType::F32, result.shape());
  const auto* values = result.data<float>();
  auto* out = copy.mutable_data<float>();
  kernels::for_each_range(pool, copy.count(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = change(values[i], i);
    }
  });
  return copy;
}

Tensor infinite_above(ThreadPool& pool, const Tensor& result, float limit) {
  const auto is_above = [&](float y) { return std::abs(y) > limit; };
  if (std::ranges::none_of(std::span(result.data<float>(), result.count()), is_above)) {
    return result;
  }
  return changed(pool, result,
                 [&](float y, int64_t) { return is_above(y) ? std::copysign(INFINITY, y) : y; });
}

bool is_offset_slice(const OpCall& call) {
  return has_trait(call.op, kSlices) && !call.shape("x").empty() &&
         ops::sliced_view(call).offset % call.shape("x").back() != 0;
}

}  // namespace

bool rounds_result(const Op& op, Numerics numerics) {
  return numerics == Numerics::Ane && (op.type == "add" || op.type == "sub" || op.type == "mul");
}

Tensor with_engine_result(const SessionOptions& options, const OpCall& call, Tensor result) {
  ThreadPool& pool = *options.pool;
  const std::string& type = call.op.type;
  const std::string& chip = options.quirks.chip;
  if (rounds_result(call.op, options.numerics)) {
    return changed(pool, result, [](float y, int64_t) {
      return std::isnan(y) ? INFINITY : kernels::round_ties_away(y);
    });
  }
  if (has_trait(type, kLayer)) {
    return infinite_above(pool, result, kSumLimit - 1);
  }
  if (const std::vector<float>* table = table_of(type)) {
    return changed(pool, call.tensor("x").as(DType::F32),
                   [&](float x, int64_t) { return (*table)[float_to_half(x)]; });
  }
  if ((chip.starts_with("m1") || chip.starts_with("m2")) && is_offset_slice(call)) {
    return infinite_above(pool, result, kSliceLimit);
  }
  if (type == "softplus") {
    return changed(pool, result, [x = call.tensor("x").data<float>()](float y, int64_t i) {
      return x[i] > kSoftplusLimit ? 0 : y;
    });
  }
  // apple/coremltools#2690: the result falls to 0 once the sum of exponentials leaves fp16's range.
  if (type == "reduce_log_sum_exp") {
    return changed(pool, result, [](float y, int64_t) { return y > std::log(kHalfMax) ? 0 : y; });
  }
  return result;
}

}  // namespace aneroid::engine
