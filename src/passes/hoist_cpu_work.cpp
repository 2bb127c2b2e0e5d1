// Core ML splits a program between units in program order, so CPU-only ops in the middle cost two
// hand-overs and drag their neighbours along. Those that need only light work move to the start.
#include <algorithm>
#include <ranges>
#include <set>

#include "ane/support.h"
#include "passes/building.h"
#include "passes/passes.h"

namespace aneroid::passes {
namespace {

bool is_anchored(const Op& op) {
  return !op.blocks.empty() || has_trait(op, kUsesState | kRandom | kContracts);
}

/// The ops that the Neural Engine cannot run and that follow no anchored op, with all that they
/// need.
std::set<const Op*> early_ops(const Graph& graph, const Target& target) {
  const std::vector<Op>& ops = graph.function.body.ops;
  std::set<const Op*> late;
  for (const Op& op : ops) {
    bool is_late = is_anchored(op);
    for_each_operand(
        op, [&](ValueId id) { is_late = is_late || late.contains(graph.uses.producer(id)); });
    if (is_late) {
      late.insert(&op);
    }
  }
  std::set<const Op*> early;
  for (auto& op : std::views::reverse(ops)) {
    if (early.contains(&op) ||
        (!late.contains(&op) && !op.is_constant() && support_of(graph, op, target).runs == false)) {
      early.insert(&op);
      for_each_operand(op, [&](ValueId id) { early.insert(graph.uses.producer(id)); });
    }
  }
  return early;
}

/// How many of the `early` ops have other work before them.
int count_out_of_place(const Function& function, const std::set<const Op*>& early) {
  int count = 0;
  bool has_passed_work = false;
  for (const Op& op : function.body.ops) {
    if (!op.is_constant()) {
      count += early.contains(&op) && has_passed_work ? 1 : 0;
      has_passed_work = has_passed_work || !early.contains(&op);
    }
  }
  return count;
}

}  // namespace

int hoist_cpu_work(Function& function, const Target& target) {
  const std::set<const Op*> early = early_ops(Graph(function), target);
  const int moved = count_out_of_place(function, early);
  std::vector<Op> first;
  std::vector<Op> rest;
  for (Op& op : function.body.ops) {
    (early.contains(&op) ? first : rest).push_back(std::move(op));
  }
  std::ranges::move(rest, std::back_inserter(first));
  function.body.ops = std::move(first);
  return moved;
}

bool has_work_to_hoist(const Function& function, const Target& target) {
  return count_out_of_place(function, early_ops(Graph(function), target)) > 0;
}

}  // namespace aneroid::passes
