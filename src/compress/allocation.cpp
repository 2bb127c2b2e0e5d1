#include "compress/allocation.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

namespace aneroid::compress {
namespace {

struct Upgrade {
  /// The damage that it saves for each byte.
  double yield = 0;
  size_t weight = 0;
  const Option* option = nullptr;

  bool operator<(const Upgrade& other) const {
    return std::pair(yield, weight) < std::pair(other.yield, other.weight);
  }
};

/// Takes the upgrades that save the most for each byte, for as long as they fit.
std::vector<Option> greedily(const std::vector<std::vector<Option>>& options, double bytes) {
  std::vector<Option> chosen;
  for (const std::vector<Option>& own : options) {
    chosen.push_back(std::ranges::min(own, {}, &Option::bytes));
    bytes -= chosen.back().bytes;
  }
  std::priority_queue<Upgrade> upgrades;
  const auto offer = [&](size_t weight) {
    Upgrade best{.weight = weight};
    for (const Option& option : options[weight]) {
      const double more = option.bytes - chosen[weight].bytes;
      if (more > 0 && more <= bytes) {
        // Where nothing is gained, the inputs may only have missed the weight, so room is still
        // used.
        const Upgrade upgrade{(chosen[weight].damage - option.damage) / more, weight, &option};
        best = upgrade.yield >= 0 && (best.option == nullptr || best < upgrade) ? upgrade : best;
      }
    }
    if (best.option != nullptr) {
      upgrades.push(best);
    }
  };
  for (size_t weight = 0; weight < options.size(); ++weight) {
    offer(weight);
  }
  while (!upgrades.empty()) {
    const Upgrade best = upgrades.top();
    upgrades.pop();
    if (const double more = best.option->bytes - chosen[best.weight].bytes; more <= bytes) {
      bytes -= more;
      chosen[best.weight] = *best.option;
    }
    offer(best.weight);
  }
  return chosen;
}

double total(const std::vector<Option>& options, double Option::* measure) {
  return std::transform_reduce(options.begin(), options.end(), 0.0, std::plus(),
                               std::mem_fn(measure));
}

}  // namespace

std::vector<Option> allocate(std::vector<std::vector<Option>> options, double bytes) {
  std::vector<Option> best = greedily(options, bytes);
  if (options.empty()) {
    return best;
  }
  // One step of a vocabulary's table is a good part of the file, and may no longer fit when its
  // turn comes, so each of its options is tried.
  std::vector<Option>& largest =
      *std::ranges::max_element(options, {}, [](const auto& own) { return own.back().bytes; });
  for (const Option& option : std::exchange(largest, {})) {
    largest = {option};
    std::vector<Option> other = greedily(options, bytes);
    if (total(other, &Option::bytes) <= bytes &&
        total(other, &Option::damage) < total(best, &Option::damage)) {
      best = std::move(other);
    }
  }
  return best;
}

}  // namespace aneroid::compress
