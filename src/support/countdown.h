#pragma once

#include <chrono>
#include <string>

#include "support/progress.h"

namespace aneroid {

/// Reports one stage of a long task, with the time that its pace so far leaves.
class Countdown {
 public:
  /// `total` is the stage's work, in any unit. `progress` must outlive this.
  Countdown(const Progress& progress, std::string activity, double total);

  /// Counts `work` as done.
  void advance(double work);

 private:
  const Progress& progress_;
  std::string activity_;
  double total_;
  double done_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace aneroid
