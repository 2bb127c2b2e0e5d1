#include <algorithm>

#include "ane/forecast.h"
#include "passes/passes.h"

namespace aneroid::passes {
namespace {

void hoist_and_keep_if_faster(Function& best, Function candidate, const Target& target) {
  hoist_cpu_work(candidate, target);
  number_ops(candidate);
  if (forecast(candidate, target).ms < forecast(best, target).ms) {
    best = std::move(candidate);
  }
}

}  // namespace

void keep_on_engine(Function& function, const Target& target) {
  if (has_work_to_hoist(function, target)) {
    hoist_and_keep_if_faster(function, function, target);
  }
  if (std::ranges::count(function.body.ops, "scatter", &Op::type) > 0) {
    if (Function selected = function; select_writes(selected) > 0) {
      hoist_and_keep_if_faster(function, std::move(selected), target);
    }
  }
}

}  // namespace aneroid::passes
