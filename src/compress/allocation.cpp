#include "compress/allocation.h"

#include <algorithm>
#include <queue>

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

}  // namespace

std::vector<Option> allocate(const std::vector<std::vector<Option>>& options, double bytes) {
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

}  // namespace aneroid::compress
