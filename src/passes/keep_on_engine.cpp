// Some rewrites gain only together: a mask once it is hoisted, an index once nothing else stops the
// engine beside it. So all are made, and then each is left out that the forecast does not miss.
#include <algorithm>
#include <array>

#include "analysis/patterns.h"
#include "ane/forecast.h"
#include "passes/passes.h"
#include "support/text.h"

namespace aneroid::passes {
namespace {

struct EngineRewrite {
  std::string_view done;
  int (*apply)(Function&, const Target&);
  /// Whether it uses again what it has made, which one block cannot see of another.
  bool needs_one_block = false;
};

template <int (*Pass)(Function&)>
int on_any_chip(Function& function, const Target& /*target*/) {
  return Pass(function);
}

constexpr auto kEngineRewrites = std::to_array<EngineRewrite>({
    {"ran all experts and picked by a mask", on_any_chip<spread_experts>},
    {"wrote rows with a mask", on_any_chip<select_writes>},
    {"made running sums into products", on_any_chip<multiply_running_sums>},
    {"computed small integers in fp16", narrow_integers, true},
    {"dropped needless copies", on_any_chip<drop_copies>},
    {"kept channels first", on_any_chip<channels_first>, true},
    {"did attention in blocks", on_any_chip<block_attention>, true},
    {"tiled long axes", tile_axes, true},
    {"moved CPU-only work to the start", hoist_cpu_work},
    {"moved CPU-only work to the end", sink_cpu_work},
});

struct Attempt {
  Function function;
  std::vector<const EngineRewrite*> made;
  double ms = 0;
};

Attempt attempt(const Function& function, const Target& target,
                const std::vector<const EngineRewrite*>& rewrites) {
  Attempt result{function};
  for (const EngineRewrite* rewrite : rewrites) {
    if (rewrite->apply(result.function, target) > 0) {
      result.made.push_back(rewrite);
    }
  }
  number_ops(result.function);
  result.ms = forecast(result.function, target).ms;
  return result;
}

}  // namespace

std::optional<Speedup> keep_on_engine(Function& function, const Target& target) {
  // A gain smaller than this share is within the forecast's own rounding.
  constexpr double kLeastGain = 0.001;
  std::vector<const EngineRewrite*> all;
  for (const EngineRewrite& rewrite : kEngineRewrites) {
    if (!rewrite.needs_one_block || !has_blocks(function)) {
      all.push_back(&rewrite);
    }
  }
  Attempt best = attempt(function, target, all);
  for (const EngineRewrite* rewrite : std::vector(best.made)) {
    std::vector<const EngineRewrite*> others = best.made;
    if (std::erase(others, rewrite) > 0 && !others.empty()) {
      Attempt without = attempt(function, target, others);
      if (without.ms <= best.ms) {
        best = std::move(without);
      }
    }
  }
  const double before = best.made.empty() ? best.ms : forecast(function, target).ms;
  if (best.ms >= before * (1 - kLeastGain)) {
    return std::nullopt;
  }
  function = std::move(best.function);
  return Speedup{join(best.made, ", ", [](const EngineRewrite* made) { return made->done; }),
                 before, best.ms};
}

}  // namespace aneroid::passes
