#include "support/countdown.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace aneroid {

Countdown::Countdown(const Progress& progress, std::string activity, double total)
    : progress_(progress), activity_(std::move(activity)), total_(total) {
  progress_(activity_);
}

void Countdown::advance(double work) {
  done_ += work;
  const double share = std::clamp(done_ / std::max(total_, 1.0), 1e-6, 1.0);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  const double left = spent.count() * (1 - share) / share;
  progress_(fmt::format(
      "{}, {:.0f}%, about {} left", activity_, 100 * share,
      left < 100 ? fmt::format("{:.0f} s", left) : fmt::format("{:.0f} min", left / 60)));
}

}  // namespace aneroid
