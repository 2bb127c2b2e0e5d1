#include "runtime/plan.h"

#include <algorithm>
#include <unordered_map>

#include "ops/traits.h"

namespace aneroid {
namespace {

Step::Kind kind_of(std::string_view type) {
  if (type == "cond" || type == "while_loop") {
    return type == "cond" ? Step::Kind::Cond : Step::Kind::While;
  }
  if (has_trait(type, kUsesState)) {
    return type == "read_state" ? Step::Kind::ReadState : Step::Kind::WriteState;
  }
  return type == "slice_update" ? Step::Kind::SliceUpdate : Step::Kind::Compute;
}

/// Lists each value that the block owns under the last step that reads it.
void mark_deaths(Plan& plan, const std::vector<ValueId>& inputs) {
  std::unordered_map<ValueId, size_t> last_use;
  for (const ValueId id : inputs) {
    last_use[id] = 0;
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Op& op = plan.steps[i].call.op;
    for_each_operand(op, [&](ValueId id) {
      if (const auto owned = last_use.find(id); owned != last_use.end()) {
        owned->second = i;
      }
    });
    for (const ValueId id : op.outputs) {
      last_use[id] = i;
    }
  }
  for (const ValueId id : plan.block->outputs) {
    if (last_use.contains(id)) {
      last_use[id] = plan.steps.size();
    }
  }
  for (const auto& [id, step] : last_use) {
    (step < plan.steps.size() ? plan.steps[step].dying : plan.returned).push_back(id);
  }
}

void mark_state_updates(Plan& plan) {
  for (size_t i = 1; i < plan.steps.size(); ++i) {
    const Op& write = plan.steps[i].call.op;
    Step& update = plan.steps[i - 1];
    const bool is_raw = write.type == "write_state";
    if (plan.steps[i].kind == Step::Kind::WriteState && update.kind == Step::Kind::SliceUpdate &&
        write.input(is_raw ? "data" : "value") == update.call.op.outputs[0]) {
      update.replaced_state = write.input(is_raw ? "input" : "state");
    }
  }
}

void mark_chains(Plan& plan) {
  for (size_t i = 1; i < plan.steps.size(); ++i) {
    Step& step = plan.steps[i];
    const std::vector<ValueId>& made = plan.steps[i - 1].call.op.outputs;
    if (made.size() != 1 || std::ranges::count(step.dying, made[0]) == 0 ||
        std::ranges::count(step.sources, made[0]) != 1) {
      continue;
    }
    const int index = std::ranges::find(step.sources, made[0]) - step.sources.begin();
    const std::string_view parameter = step.call.operands[index].parameter;
    const bool mixes = step.call.op.type == "matmul" && parameter == "x" &&
                       plan.steps[i - 1].call.op.type == "softmax";
    if (twins::can_extend(step.call.op, parameter) || step.call.op.type == "softmax" || mixes) {
      step.carried = index;
    }
  }
}

/// coremltools puts the transpose of attention's values between its softmax and its second product.
/// Moves that ahead of the first, so that the three can run as one.
void join_attention(std::vector<const Op*>& ops) {
  // A scale and a mask may follow the first product.
  constexpr int64_t kFurthest = 4;
  for (int64_t i = 2; i + 1 < std::ssize(ops); ++i) {
    if (ops[i - 1]->type != "softmax" || ops[i]->type != "transpose" ||
        ops[i + 1]->type != "matmul") {
      continue;
    }
    const auto is_read = [&](ValueId id) {
      bool is_found = false;
      for_each_operand(*ops[i], [&](ValueId operand) { is_found |= operand == id; });
      return is_found;
    };
    for (int64_t first = i - 1; first >= std::max<int64_t>(i - kFurthest, 0) &&
                                std::ranges::none_of(ops[first]->outputs, is_read);
         --first) {
      if (ops[first]->type == "matmul") {
        std::rotate(ops.begin() + first, ops.begin() + i, ops.begin() + i + 1);
        break;
      }
    }
  }
}

Plan plan_block(const Function& function, const Block& block, const std::vector<ValueId>& inputs) {
  Plan plan{&block};
  std::vector<const Op*> ops;
  for (const Op& op : block.ops) {
    if (!op.is_constant()) {
      ops.push_back(&op);
    }
  }
  join_attention(ops);
  plan.steps.reserve(ops.size());
  for (const Op* op : ops) {
    Step& step = plan.steps.emplace_back(function, *op);
    for (const Block& nested : op->blocks) {
      step.blocks.push_back(plan_block(function, nested, nested.inputs));
    }
  }
  mark_deaths(plan, inputs);
  mark_state_updates(plan);
  mark_chains(plan);
  return plan;
}

}  // namespace

Step::Step(const Function& function, const Op& op)
    : def(find_op(op.type)), kind(kind_of(op.type)), call(function, op) {
  for (const Argument& argument : op.inputs) {
    sources.insert(sources.end(), argument.values.begin(), argument.values.end());
  }
  strided.resize(call.operands.size());
}

Plan make_plan(const Function& function) {
  return plan_block(function, function.body, function.inputs);
}

}  // namespace aneroid
