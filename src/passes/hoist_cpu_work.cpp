// Core ML splits a program between units in program order, so CPU-only ops in the middle cost two
// hand-overs and drag their neighbours along. Those that need only light work move to the start,
// and those that only light work needs move to the end.
#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/patterns.h"
#include "ane/support.h"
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

/// The ops that the Neural Engine cannot run and that no anchored op follows, with all that follow
/// them. Those that `early_ops` takes do not count.
std::set<const Op*> last_ops(const Graph& graph, const Target& target) {
  // A nested block reads values that are not among its op's arguments.
  if (has_blocks(graph.function)) {
    return {};
  }
  const std::vector<Op>& ops = graph.function.body.ops;
  std::set<const Op*> needed = early_ops(graph, target);
  for (const Op& op : std::views::reverse(ops)) {
    if (is_anchored(op) || needed.contains(&op)) {
      needed.insert(&op);
      for_each_operand(op, [&](ValueId id) { needed.insert(graph.uses.producer(id)); });
    }
  }
  std::set<const Op*> last;
  for (const Op& op : ops) {
    bool is_last =
        !op.is_constant() && !needed.contains(&op) && support_of(graph, op, target).runs == false;
    for_each_operand(
        op, [&](ValueId id) { is_last = is_last || last.contains(graph.uses.producer(id)); });
    if (is_last) {
      last.insert(&op);
    }
  }
  return last;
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

/// Puts the `early` ops before the others, and returns how many that moved.
int put_first(Function& function, const std::set<const Op*>& early) {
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

}  // namespace

int hoist_cpu_work(Function& function, const Target& target) {
  return put_first(function, early_ops(Graph(function), target));
}

int sink_cpu_work(Function& function, const Target& target) {
  const std::set<const Op*> last = last_ops(Graph(function), target);
  std::set<const Op*> others;
  for (const Op& op : function.body.ops) {
    others.insert(last.contains(&op) ? nullptr : &op);
  }
  return put_first(function, others);
}

bool has_work_to_hoist(const Function& function, const Target& target) {
  return count_out_of_place(function, early_ops(Graph(function), target)) > 0;
}

}  // namespace aneroid::passes
