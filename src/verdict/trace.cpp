#include "verdict/trace.h"

#include <algorithm>

namespace aneroid {

double Trace::Entry::error_from(const Entry& expected, double enough) const {
  double largest = 0;
  for (size_t i = 0; i < sample.size() && !(largest > enough * expected.peak); ++i) {
    if (sample[i] != expected.sample[i] &&
        !(std::isnan(sample[i]) && std::isnan(expected.sample[i]))) {
      const double gap = std::abs(sample[i] - expected.sample[i]);
      largest = std::isnan(gap) ? INFINITY : std::max(largest, gap);
    }
  }
  return largest == 0 ? 0 : largest / expected.peak;
}

bool Trace::Entry::agrees_with(const Entry& expected, double tolerance) const {
  const double allowed = expected.is_exact ? 0 : tolerance;
  return count == expected.count && error_from(expected, allowed) <= allowed;
}

Trace::Entry sample_of(const Tensor& value) {
  constexpr int64_t kMostSamples = 4096;
  Trace::Entry entry{.count = value.count(), .is_exact = !is_float(value.dtype())};
  // Odd, so that the sample does not keep to a few columns.
  const int64_t stride = (value.count() / kMostSamples) | 1;
  const std::vector<double> all = value.to_reals();
  entry.sample.reserve(all.size() / stride + 1);
  for (size_t i = 0; i < all.size(); i += stride) {
    entry.sample.push_back(all[i]);
    entry.peak = std::isfinite(all[i]) ? std::max(entry.peak, std::abs(all[i])) : entry.peak;
  }
  return entry;
}

Trace trace(const Model& model, const Steps& steps, int last, RunOptions options) {
  Trace recorded;
  bool is_recording = false;
  options.observer = [&](const Observation& seen) {
    if (is_recording && seen.value.dtype() != DType::String) {
      Trace::Entry& entry = recorded.entries.emplace_back(sample_of(seen.value));
      std::tie(entry.function, entry.op, entry.id, entry.name) =
          std::tie(seen.function, seen.op, seen.id, seen.name);
    }
  };
  Runner runner(model, options);
  try {
    for (int step = 0; step <= last; ++step) {
      is_recording = step == last;
      runner.run(steps.at(step));
    }
  } catch (const ModelFault&) {
    return recorded;  // What led up to the fault is what matters.
  }
  return recorded;
}

}  // namespace aneroid
