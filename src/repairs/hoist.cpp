// Core ML splits a program between units in program order, so CPU-only ops in the middle cost two
// hand-overs and drag their neighbours along. Those that need only light work move to the start.
#include <algorithm>
#include <ranges>
#include <set>

#include "ane/support.h"
#include "repairs/catalogue.h"

namespace aneroid::repairs {
namespace {

bool is_anchored(const Op& op) {
  return !op.blocks.empty() || op.type.ends_with("_state") || op.type.starts_with("random_") ||
         is_one_of(op, {"linear", "matmul", "conv", "conv_transpose", "einsum",
                        "scaled_dot_product_attention"});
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

std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  const std::set<const Op*> early = early_ops(Graph(function), patient.target);
  std::vector<Op> first;
  std::vector<Op> rest;
  int moved = 0;
  bool has_passed_work = false;
  for (Op& op : function.body.ops) {
    const bool is_early = early.contains(&op);
    moved += is_early && has_passed_work && !op.is_constant() ? 1 : 0;
    has_passed_work = has_passed_work || (!is_early && !op.is_constant());
    (is_early ? first : rest).push_back(std::move(op));
  }
  std::ranges::move(rest, std::back_inserter(first));
  function.body.ops = std::move(first);
  return done_to(moved, "moved CPU-only work to the start of the program");
}

bool is_costly(const Model& /*model*/, const Finding& finding) {
  return finding.severity != Severity::Note;
}

}  // namespace

Repair hoist_cpu_work(std::string_view rule) {
  return {.rule = rule, .purpose = Repair::Purpose::Speed, .apply = apply, .suits = is_costly};
}

}  // namespace aneroid::repairs
