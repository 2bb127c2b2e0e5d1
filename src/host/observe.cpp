#include "host/observe.h"
#include "rewrite/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace aneroid {
namespace {

double finite_peak(const Tensor& tensor) {
  const Tensor values = tensor.as(DType::F32);
  int32_t bits = 0;
  encoding::raise_peaks({values.data<float>(), values.count(), 0, values.count() + 1}, &bits);
  if (std::isfinite(std::bit_cast<float>(bits))) {
    return std::bit_cast<float>(bits);
  }
  float peak = 0;
  for (const float value : std::span(values.data<float>(), values.count())) {
    peak = std::abs(value) > peak && std::isfinite(value) ? std::abs(value) : peak;
  }
  return peak;
}

}  // namespace

ModelRanges observe_ranges(const Model& model, const Steps& steps, RunOptions options) {
  std::map<const Function*, ObservedRanges> seen;
  options.numerics = Numerics::Fp32;
  options.observer = [&](const Observation& observed) {
    if (observed.function != nullptr && is_float(observed.value.dtype())) {
      double& peak = seen[observed.function][std::string(observed.name)];
      peak = std::max(peak, finite_peak(observed.value));
    }
  };
  run(model, steps, options);
  ModelRanges ranges;
  for (const FunctionSite& site : function_sites(model)) {
    if (const auto found = seen.find(&function_at(model, site)); found != seen.end()) {
      ranges[site.name] = std::move(found->second);
    }
  }
  return ranges;
}

}  // namespace aneroid
