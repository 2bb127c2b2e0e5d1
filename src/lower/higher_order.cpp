#include "lower/higher_order.h"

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

}  // namespace

std::vector<Bound> lower_higher_order(const WrapperCall& call) {
  require(!call.graphs.empty(), "Aneroid has no lowering for it");
  if (call.op == "higher_order::cond") {
    return lower_cond(call);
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
