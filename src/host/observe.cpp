#include "host/observe.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/core_ml_facts.h"
#include "ops/traits.h"
#include "rewrite/encoding.h"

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

/// For each value, its peak in each step.
using Peaks = std::map<std::pair<const Function*, ValueId>, std::vector<double>>;

/// Takes the step that shows the most values at their largest, until all have been shown.
std::set<int> telling_steps(Peaks peaks, int steps) {
  for (auto& [value, own] : peaks) {
    const double largest = std::ranges::max(own);
    const double enough = largest * (largest > kLargestSafe / 4 ? 0.9 : 0.5);
    std::ranges::for_each(own, [&](double& peak) { peak = peak >= enough ? 1 : 0; });
  }
  std::set<int> chosen;
  while (!peaks.empty()) {
    std::vector<double> shown(steps);
    for (const auto& [value, own] : peaks) {
      std::ranges::transform(shown, own, shown.begin(), std::plus());
    }
    const auto best = static_cast<int>(std::ranges::max_element(shown) - shown.begin());
    chosen.insert(best);
    std::erase_if(peaks, [&](const auto& entry) { return entry.second[best] > 0; });
  }
  return chosen;
}

}  // namespace

Survey survey(const Model& model, const Steps& steps) {
  Survey result;
  Peaks peaks;
  const auto observe = [&](const Observation& seen) {
    if (seen.function != nullptr && is_float(seen.value.dtype()) &&
        (seen.op == nullptr || !has_trait(*seen.op, kReshapes | kRearranges))) {
      std::vector<double>& own =
          peaks.try_emplace({seen.function, seen.id}, steps.size()).first->second;
      double& peak = own[result.outputs.size()];
      peak = std::max(peak, finite_peak(seen.value));
    }
  };
  Runner runner(model, {.observer = observe});
  for (const StepData& step : steps) {
    result.outputs.push_back(runner.run(step));
  }
  result.telling_steps = telling_steps(std::move(peaks), static_cast<int>(steps.size()));
  return result;
}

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
