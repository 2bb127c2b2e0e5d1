#pragma once

#include <set>
#include <vector>

#include "compress/covariance.h"
#include "compress/inventory.h"
#include "host/runner.h"
#include "support/progress.h"

namespace aneroid::compress {

/// Steps to run, on a model that holds some of the inventory's functions.
struct Workload {
  const Model* model = nullptr;
  RunOptions options;
  Steps steps;
};

/// What errors in one weight cost the outputs.
struct Sensitivity {
  /// For each row, the cost of a mean square error of 1 in its output. Where the group has no
  /// covariance, that of a square error of 1 in one of its elements.
  std::vector<float> rows;
  /// The same as that last, for the lookups of a weight that layers read too.
  double lookups = 0;
  /// False if no step reached it, in which case its rows count alike.
  bool is_measured = false;
};

/// What running a model shows about its weights.
struct Calibration {
  /// In step with the inventory's groups, and with its weights.
  std::vector<Covariance> covariances;
  std::vector<Sensitivity> sensitivities;
  /// For each workload, the steps in which some value comes nearest to fp16's limit.
  std::vector<std::set<int>> extreme_steps;
};

Calibration calibrate(const Inventory& inventory, const std::vector<Workload>& workloads,
                      const Progress& progress);

/// Those of `items` whose places are in `places`, or with `are_kept` false, the others.
template <typename T>
std::vector<T> picked(const std::vector<T>& items, const std::set<int>& places,
                      bool are_kept = true) {
  std::vector<T> result;
  for (int i = 0; i < std::ssize(items); ++i) {
    if (places.contains(i) == are_kept) {
      result.push_back(items[i]);
    }
  }
  return result;
}

/// Which of `count` steps to keep from calibration, so that they can show the loss: one in eight,
/// and the last ones if each step depends on those before it. None of a lone step.
std::set<int> held_out_steps(int count, bool has_state);

}  // namespace aneroid::compress
