#include "passes/cut_points.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/layers.h"
#include "ir/feature_index.h"
#include "ops/traits.h"
#include "passes/boundary.h"
#include "rewrite/excerpt.h"

namespace aneroid::passes {
namespace {

/// What it costs to cut before each op: the bytes that are live there, or infinity.
std::vector<double> cut_costs(const Graph& graph) {
  const std::vector<Op>& ops = graph.function.body.ops;
  std::map<ValueId, std::pair<size_t, size_t>> spans;
  for (size_t i = 0; i < ops.size(); ++i) {
    for_each_operand(ops[i], [&](ValueId id) {
      if (spans.contains(id) || graph.function[id].type.kind == Type::Kind::State) {
        spans.try_emplace(id, i, i).first->second.second = i;
      }
    });
    for (const ValueId id : ops[i].is_constant() ? std::vector<ValueId>() : ops[i].outputs) {
      spans[id] = {i, i};
    }
  }
  std::vector<double> costs(ops.size() + 1);
  for (const auto& [id, span] : spans) {
    const Type& type = graph.function[id].type;
    const bool can_pass = type.is_tensor() && type.is_static() && type.dtype != DType::String &&
                          graph.elements(id) > 0;
    // Each argument also has a cost of its own.
    constexpr double kPerArgument = 1024;
    for (size_t i = span.first + 1; i <= span.second; ++i) {
      costs[i] += can_pass ? graph.bytes(id) + kPerArgument : INFINITY;
    }
  }
  return costs;
}

/// The weights of the ops before each one. A weight counts again for each op that uses it.
std::vector<double> weights_before(const Graph& graph) {
  std::vector<double> totals = {0};
  for (const Op& op : graph.function.body.ops) {
    totals.push_back(totals.back());
    if (!op.is_constant()) {
      for_each_operand(op, [&](ValueId id) {
        totals.back() += graph.uses.is_constant(id) ? stored_bytes(graph, id) : 0;
      });
    }
  }
  return totals;
}

class Cutter {
 public:
  Cutter(const Function& function, const std::vector<size_t>& starts)
      : whole_(function), starts_(starts) {
    Builder names(whole_);
    for (size_t i = 0; i < whole_.body.ops.size(); ++i) {
      const Op& op = whole_.body.ops[i];
      for_each_operand(op, [&](ValueId id) {
        if (homes_.contains(id) && homes_[id] != piece_of(i) && !passed_.contains(id)) {
          passed_[id] = names.unique_name(whole_[id].name + "_passed");
        }
      });
      for (const ValueId id : op.is_constant() ? std::vector<ValueId>() : op.outputs) {
        homes_[id] = piece_of(i);
      }
    }
  }

  Function piece(size_t index) const {
    Function piece{.name = whole_.name,
                   .opset_name = whole_.opset_name,
                   .values = whole_.values,
                   .attributes = whole_.attributes};
    std::vector<Op> own;
    std::set<ValueId> used;
    for (size_t i = 0; i < whole_.body.ops.size(); ++i) {
      const Op& op = whole_.body.ops[i];
      if (op.is_constant() || piece_of(i) == index) {
        own.push_back(op);
        for_each_operand(op, [&](ValueId id) { used.insert(id); });
      }
    }
    Builder builder(piece);
    add_inputs(builder, index, used, own);
    add_outputs(builder, index);
    remove_dead_ops(piece);
    return piece;
  }

 private:
  size_t piece_of(size_t op) const {
    return std::ranges::upper_bound(starts_, op) - starts_.begin() - 1;
  }

  void add_inputs(Builder& builder, size_t index, const std::set<ValueId>& used,
                  std::vector<Op>& own) const {
    Function& piece = builder.function();
    const FeatureIndex inputs(whole_.signature.inputs);
    const FeatureIndex states(whole_.signature.states);
    for (const ValueId id : whole_.inputs) {
      const bool is_state = whole_[id].type.kind == Type::Kind::State;
      const Feature* feature = (is_state ? states : inputs).find(whole_[id].name);
      if (used.contains(id) && feature != nullptr) {
        piece.inputs.push_back(id);
        (is_state ? piece.signature.states : piece.signature.inputs).push_back(*feature);
      }
    }
    std::unordered_map<ValueId, ValueId> received;
    for (const auto& [id, name] : passed_) {
      if (used.contains(id) && homes_.at(id) != index) {
        const Type& type = whole_[id].type;
        const Var input = builder.input(name, passed_type(whole_, type));
        piece.signature.inputs.push_back(describe(name, input.type()));
        received[id] = reshape(cast(input, type.dtype), dims(type.shape)).id();
      }
    }
    append_ops(builder);
    std::ranges::move(own, std::back_inserter(piece.body.ops));
    substitute(piece.body, received);
  }

  void add_outputs(Builder& builder, size_t index) const {
    Function& piece = builder.function();
    const FeatureIndex outputs(whole_.signature.outputs);
    for (const ValueId id : whole_.body.outputs) {
      const Feature* feature = outputs.find(whole_[id].name);
      require(homes_.contains(id) && feature != nullptr, "the output `{}` is not computed",
              whole_[id].name);
      if (homes_.at(id) == index) {
        piece.body.outputs.push_back(id);
        piece.signature.outputs.push_back(*feature);
      }
    }
    for (const auto& [id, name] : passed_) {
      if (homes_.at(id) == index) {
        const Type type = passed_type(whole_, whole_[id].type);
        piece.body.outputs.push_back(
            builder.named_copy(reshape(cast(builder[id], type.dtype), dims(type.shape)), name)
                .id());
        piece.signature.outputs.push_back(describe(name, type));
      }
    }
    append_ops(builder);
  }

  Function whole_;
  const std::vector<size_t>& starts_;
  /// The piece that computes each value.
  std::map<ValueId, size_t> homes_;
  /// The name under which a value leaves its piece.
  std::map<ValueId, std::string> passed_;
};

}  // namespace

std::vector<size_t> choose_cuts(const Function& function, int count, double limit) {
  const Graph graph(function);
  const std::vector<double> costs = cut_costs(graph);
  const std::vector<double> weights = weights_before(graph);
  const size_t end = function.body.ops.size();
  // best[k][i] is the least cost of making k pieces of the ops before i; then where the last
  // starts.
  std::vector best(count + 1, std::vector<std::pair<double, size_t>>(end + 1, {INFINITY, 0}));
  best[0][0].first = 0;
  for (int k = 1; k <= count; ++k) {
    for (size_t i = 1; i <= end; ++i) {
      for (size_t after = i;
           after > 0 && weights[i] - weights[after - 1] <= limit && std::isfinite(costs[i]);
           --after) {
        const size_t start = after - 1;
        // Among equally narrow cuts, the most even pieces win.
        const double share = (weights[i] - weights[start]) / limit;
        best[k][i] =
            share > 0
                ? std::min(best[k][i], {best[k - 1][start].first + costs[i] + share * share, start})
                : best[k][i];
      }
    }
  }
  std::vector<size_t> starts;
  for (size_t i = end, k = count; k > 0 && std::isfinite(best[count][end].first);
       i = starts.front(), --k) {
    starts.insert(starts.begin(), best[k][i].second);
  }
  return starts;
}

std::vector<Function> cut_function(const Function& function, const std::vector<size_t>& starts) {
  const Cutter cutter(function, starts);
  std::vector<Function> pieces;
  pieces.reserve(starts.size());
  for (size_t index = 0; index < starts.size(); ++index) {
    pieces.push_back(cutter.piece(index));
  }
  return pieces;
}

void tighten_state_ops(Function& function) {
  std::vector<Op>& ops = function.body.ops;
  const auto depends = [](const Op& later, const Op& earlier) {
    bool found = has_trait(later, kUsesState) && has_trait(earlier, kUsesState) &&
                 later.input("input") == earlier.input("input");
    for_each_operand(
        later, [&](ValueId id) { found = found || std::ranges::count(earlier.outputs, id) > 0; });
    return found || !later.blocks.empty() || !earlier.blocks.empty();
  };
  for (size_t i = ops.size(); i-- > 0;) {
    for (size_t at = i;
         ops[at].type == "read_state" && at + 1 < ops.size() && !depends(ops[at + 1], ops[at]);
         ++at) {
      std::swap(ops[at], ops[at + 1]);
    }
  }
  for (size_t i = 0; i < ops.size(); ++i) {
    for (size_t at = i; ops[at].type == "write_state" && at > 0 && !depends(ops[at], ops[at - 1]);
         --at) {
      std::swap(ops[at], ops[at - 1]);
    }
  }
}

}  // namespace aneroid::passes
