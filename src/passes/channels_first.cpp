// Models that mix convolutions with layers on the last axis transpose between the two, which the
// Neural Engine does slowly. Apple advises keeping channels second, with 1x1 convolutions. A region
// of ops changes over as a whole, if fewer bytes are then transposed.
#include <algorithm>
#include <map>
#include <set>

#include "passes/passes.h"
#include "passes/tiles.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

/// The `perm` that moves axis `from` of a tensor of `rank` to `to`.
Ints moving(int64_t rank, int64_t from, int64_t to) {
  Ints order = iota(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

class Relayout {
 public:
  explicit Relayout(const Function& function) : graph_(function) {
    std::set<const Op*> seen;
    for (const Op& op : function.body.ops) {
      if (turns(op, true)) {
        for (const Op* user : graph_.uses.users(op.outputs[0])) {
          const std::set<const Op*> region = region_of(*user, seen);
          if (bytes_saved(region) > 0) {
            changed_.insert(region.begin(), region.end());
          }
        }
      }
    }
  }

  bool has_work() const { return !changed_.empty(); }

  Replacement replace(Builder& builder, const Op& op) {
    if (turns(op, false) && changed_.contains(graph_.uses.producer(*op.input("x")))) {
      return Vars{first_of(operand(builder, op, "x"))};
    }
    if (!changed_.contains(&op)) {
      return std::nullopt;
    }
    const Var result = with_channels_first(builder, op);
    firsts_.emplace(op.outputs[0], result);
    return Vars{move_axis(result, 1, -1)};
  }

 private:
  /// Whether `op` moves the channels to the end, or from there.
  bool turns(const Op& op, bool to_end) const {
    const int64_t rank = op.type == "transpose" ? std::ssize(graph_.result_shape(op)) : 0;
    return rank >= 3 && graph_.integers(op, "perm") ==
                            (to_end ? moving(rank, 1, rank - 1) : moving(rank, rank - 1, 1));
  }

  std::vector<ValueId> computed_operands(const Op& op) const {
    std::vector<ValueId> ids;
    for_each_operand(op, [&](ValueId id) {
      if (graph_.function.constant(id) == nullptr) {
        ids.push_back(id);
      }
    });
    return ids;
  }

  bool can_change(const Op& op) const {
    const Shape& result = graph_.result_shape(op);
    const auto is_alike = [&](ValueId id) {
      const Type& type = graph_.function[id].type;
      return type.is_static() && type.dtype == DType::F16 && !graph_.uses.is_constant(id) &&
             (op.type == "reshape" ? type.rank() == 3 || type.rank() == 4
                                   : type.rank() == std::ssize(result));
    };
    if (op.outputs.size() != 1 || result.size() < 3 || result.size() > 4 ||
        !is_alike(op.outputs[0]) || !std::ranges::all_of(computed_operands(op), is_alike)) {
      return false;
    }
    if (op.type == "reshape") {
      const Shape& source = graph_.shape(op, "x");
      return source.front() == result.front() && source.back() == result.back();
    }
    // A weight that is shared would be stored twice.
    return has_trait(op, kElementwise) ||
           (op.type == "linear" && graph_.uses.users(*op.input("weight")).size() == 1) ||
           (op.type == "layer_norm" && worked_axes(graph_, op) == Ints{std::ssize(result) - 1});
  }

  /// The ops that can change and are joined to `start` by such, less those that were `seen`.
  std::set<const Op*> region_of(const Op& start, std::set<const Op*>& seen) const {
    std::set<const Op*> region;
    for (std::vector pending = {&start}; !pending.empty();) {
      const Op* op = pending.back();
      pending.pop_back();
      if (op != nullptr && can_change(*op) && seen.insert(op).second) {
        region.insert(op);
        std::ranges::copy(graph_.uses.users(op->outputs[0]), std::back_inserter(pending));
        for (const ValueId id : computed_operands(*op)) {
          pending.push_back(graph_.uses.producer(id));
        }
      }
    }
    return region;
  }

  double bytes_saved(const std::set<const Op*>& region) const {
    const auto is_inside = [&](const Op* op) { return region.contains(op); };
    double saved = 0;
    std::set<ValueId> entering;
    for (const Op* op : region) {
      const ValueId result = op->outputs[0];
      bool leaves = graph_.uses.is_returned(result);
      for (const Op* user : graph_.uses.users(result)) {
        saved += turns(*user, false) ? graph_.bytes(result) : 0;
        leaves |= !turns(*user, false) && !is_inside(user);
      }
      saved -= leaves ? graph_.bytes(result) : 0;
      std::ranges::copy_if(computed_operands(*op), std::inserter(entering, entering.end()),
                           [&](ValueId id) { return !is_inside(graph_.uses.producer(id)); });
    }
    for (const ValueId id : entering) {
      const Op* source = graph_.uses.producer(id);
      if (source == nullptr || !turns(*source, true)) {
        saved -= graph_.bytes(id);
      } else if (std::ranges::all_of(graph_.uses.users(id), is_inside)) {
        saved += graph_.bytes(id);
      }
    }
    return saved;
  }

  Var first_of(Var value) {
    if (!firsts_.contains(value.id())) {
      const Op* source = graph_.uses.producer(value.id());
      firsts_.emplace(value.id(), source != nullptr && turns(*source, true)
                                      ? operand(value.builder(), *source, "x")
                                      : move_axis(value, -1, 1));
    }
    return firsts_.at(value.id());
  }

  Var with_channels_first(Builder& builder, const Op& op) {
    const Shape result = graph_.result_shape(op);
    const auto rank = static_cast<int>(result.size());
    if (op.type == "reshape") {
      return reshape(first_of(operand(builder, op, "x")),
                     joined({result[0], result.back()}, part(dims(result), 1, rank - 1)));
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    if (has_trait(op, kElementwise)) {
      for (Given& argument : arguments) {
        Var& value = argument.values.at(0);
        if (value.rank() > 0) {
          value = value.constant() ? move_axis(with_rank(value, rank), -1, 1) : first_of(value);
        }
      }
      return builder.op(op.type, arguments);
    }
    set_argument(arguments, {"x", first_of(operand(builder, op, "x"))});
    if (op.type == "layer_norm") {
      set_argument(arguments, {"axes", Ints{1}});
      return builder.op(op.type, arguments);
    }
    const Var weight = operand(builder, op, "weight");
    set_argument(arguments, {"weight", reshape(weight, joined(sizes(weight), Dims(rank - 2, 1)))});
    arguments.insert(arguments.end(), {{"strides", Ints(rank - 2, 1)},
                                       {"dilations", Ints(rank - 2, 1)},
                                       {"groups", 1},
                                       {"pad_type", "valid"},
                                       {"pad", Ints(size_t{2} * (rank - 2), 0)}});
    return builder.op("conv", arguments);
  }

  Graph graph_;
  std::set<const Op*> changed_;
  /// For a value with its channels last, the same with them first.
  std::map<ValueId, Var> firsts_;
};

}  // namespace

int channels_first(Function& function) {
  Relayout relayout(function);
  return relayout.has_work()
             ? rewrite(function, [&](Builder& builder,
                                     const Op& op) { return relayout.replace(builder, op); })
             : 0;
}

}  // namespace aneroid::passes
