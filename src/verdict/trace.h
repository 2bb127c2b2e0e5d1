#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "host/runner.h"

namespace aneroid {

/// The values of one step of a run, thinned out where they are large.
struct Trace {
  struct Entry {
    /// As in Observation.
    const Function* function = nullptr;
    const Op* op = nullptr;
    ValueId id{};
    std::string name;
    int64_t count = 0;
    /// Integers and booleans have to be equal to agree.
    bool is_exact = false;
    /// Evenly spaced elements; the same places in all tensors of one count.
    std::vector<double> sample;
    /// The largest finite magnitude in the sample.
    double peak = 0;

    /// The largest difference from `expected`, of the same count, over its peak.
    /// Stops early, with some value past `enough`, once it is sure to exceed that.
    double error_from(const Entry& expected, double enough = INFINITY) const;
    bool agrees_with(const Entry& expected, double tolerance) const;
  };

  /// In the order of the run. It ends early if the model faulted.
  std::vector<Entry> entries;
};

Trace::Entry sample_of(const Tensor& value);

/// Runs `steps` up to the one numbered `last`, and records that.
Trace trace(const Model& model, const Steps& steps, int last, RunOptions options);

}  // namespace aneroid
