#pragma once

#include <string>
#include <vector>

#include "tasks/run.h"

namespace aneroid {

constexpr double kDefaultTolerance = 0.01;

/// How one output of one step compares with what was expected.
struct Agreement {
  int step = 0;
  int output = 0;
  /// The largest difference over the largest finite expected magnitude. Infinite where shapes or
  /// kinds differ, or infinities and NaN are not in the same places.
  double error = 0;
  /// How it differs, as a clause; empty if it agrees.
  std::string mismatch;

  bool holds() const { return mismatch.empty(); }
};

using Agreements = std::vector<Agreement>;

/// Floats agree within `tolerance` times the largest finite expected magnitude; all else exactly.
Agreement compare(const Tensor& given, const Tensor& expected, double tolerance);

/// Every output of every step.
Agreements compare(const std::vector<Outputs>& given, const std::vector<Outputs>& expected,
                   double tolerance);

bool all_hold(const Agreements& agreements);
double largest_error(const Agreements& agreements);

/// Throws an Error unless `tolerance` is a number from 0 up.
void require_tolerance(double tolerance);

}  // namespace aneroid
