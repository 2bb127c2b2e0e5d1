#include "lower/higher_order.h"
#include <algorithm>

namespace aneroid::lower {
namespace {

constexpr int64_t kMaxSteps = 1024;

using Values = std::vector<Bound>;

Values followed_by(Values a, const Values& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Var tensor_of(const WrapperCall& call, const Bound& value) {
  return AtenCall(call.builder).tensor(value.current());
}

Values trailing_operands(const WrapperCall& call, size_t skipped = 0) {
  Values all;
  for (size_t i = call.first_operand + skipped; i < call.operands.size(); ++i) {
    all = followed_by(std::move(all), call.operands[i]);
  }
  return all;
}

Values lower_cond(const WrapperCall& call) {
  require(call.graphs.size() == 2 && call.first_operand == 1 && call.operands[0].size() == 1,
          "its arguments are malformed");
  const Var condition = reshape(cast(tensor_of(call, call.operands[0][0]), DType::Bool), {});
  Values chosen = lower_graph(call.builder, *call.graphs[0], trailing_operands(call), call.log);
  const Values other =
      lower_graph(call.builder, *call.graphs[1], trailing_operands(call), call.log);
  require(chosen.size() == other.size(), "its branches have different numbers of results");
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Var a = tensor_of(call, chosen[i]);
    const Var b = tensor_of(call, other[i]);
    require(a.shape() == b.shape(), "its branches give different shapes");
    chosen[i] = Bound::tensor(where(condition, a, b), chosen[i].arg.dtype);
  }
  return chosen;
}

/// Calls the graph on each row of `rows`, between what it carries from step to step and `fixed`.
Values unrolled(const WrapperCall& call, Values carried, const Values& rows, const Values& fixed) {
  require(!rows.empty(), "it has nothing to step through");
  const int64_t steps = size(tensor_of(call, rows[0]), 0).known();
  require(steps >= 1 && steps <= kMaxSteps, "it has {} steps; from 1 to {} can be unrolled", steps,
          kMaxSteps);
  std::vector<Vars> columns;
  Values results;
  for (int64_t step = 0; step < steps; ++step) {
    Values inputs = carried;
    for (const Bound& row : rows) {
      inputs.push_back(Bound::tensor(select(tensor_of(call, row), 0, step), row.arg.dtype));
    }
    results = lower_graph(call.builder, *call.graphs[0], followed_by(inputs, fixed), call.log);
    require(results.size() >= carried.size(), "its graph has too few results");
    carried.assign(results.begin(), results.begin() + std::ssize(carried));
    columns.resize(results.size());
    for (size_t i = carried.size(); i < results.size(); ++i) {
      columns[i].push_back(tensor_of(call, results[i]));
    }
  }
  for (size_t i = carried.size(); i < results.size(); ++i) {
    results[i] = Bound::tensor(stack(columns[i], 0), results[i].arg.dtype);
  }
  return results;
}

/// The conditions that must all hold for `condition` to.
Vars conjuncts_of(Var condition) {
  Builder& builder = condition.builder();
  if (const Op* op = builder.producer(condition, kReshapes)) {
    return conjuncts_of(builder[op->input("x").value()]);
  }
  const Op* both = builder.producer(condition, "logical_and");
  if (both == nullptr) {
    return {condition};
  }
  Vars all = conjuncts_of(builder[both->input("x").value()]);
  std::ranges::copy(conjuncts_of(builder[both->input("y").value()]), std::back_inserter(all));
  return all;
}

/// Unrolls as many rounds as a counter allows. Where the data may end the loop sooner, the later
/// rounds are computed all the same, and their results are left aside.
Values lower_while(const WrapperCall& call) {
  require(call.graphs.size() == 2 && !call.operands.empty(), "its arguments are malformed");
  const Values fixed = trailing_operands(call, 1);
  Values carried = call.operands[0];
  Values results = carried;
  std::optional<Var> goes_on;
  for (int64_t round = 0;; ++round) {
    const Values verdict =
        lower_graph(call.builder, *call.graphs[0], followed_by(carried, fixed), call.log);
    require(verdict.size() == 1, "its condition is malformed");
    const Var condition = cast(tensor_of(call, verdict[0]), DType::Bool);
    const Vars parts = conjuncts_of(condition);
    if (std::ranges::any_of(parts, [](Var part) { return known_number(part) == 0; })) {
      return results;
    }
    require(
        round < kMaxSteps && std::ranges::any_of(
                                 parts, [](Var part) { return known_number(part).has_value(); }),
        "it can be unrolled only if a counter ends it within {} rounds; add one to its "
        "condition, as in `(i < 100) & ...`",
        kMaxSteps);
    if (!condition.constant()) {
      goes_on = goes_on ? *goes_on & reshape(condition, {}) : reshape(condition, {});
    }
    carried = lower_graph(call.builder, *call.graphs[1], followed_by(carried, fixed), call.log);
    require(carried.size() == results.size(), "its body has another number of results");
    for (size_t i = 0; i < carried.size(); ++i) {
      results[i] = goes_on ? Bound::tensor(where(*goes_on, tensor_of(call, carried[i]),
                                                 tensor_of(call, results[i])),
                                           carried[i].arg.dtype)
                           : carried[i];
    }
  }
}

}  // namespace

std::vector<Bound> lower_higher_order(const WrapperCall& call) {
  require(!call.graphs.empty(), "Aneroid has no lowering for it");
  if (call.op == "higher_order::cond") {
    return lower_cond(call);
  }
  if (call.op == "higher_order::while_loop") {
    return lower_while(call);
  }
  if (call.op == "higher_order::map_impl" && !call.operands.empty()) {
    return unrolled(call, {}, call.operands[0], trailing_operands(call, 1));
  }
  if (call.op == "higher_order::scan" && call.operands.size() >= 2) {
    return unrolled(call, call.operands[0], call.operands[1], trailing_operands(call, 2));
  }
  require(call.op == "higher_order::wrap_with_set_grad_enabled" ||
              call.op == "higher_order::wrap_with_autocast",
          "Aneroid has no lowering for it");
  return lower_graph(call.builder, *call.graphs[0], trailing_operands(call), call.log);
}

}  // namespace aneroid::lower
