#include "verdict/roles.h"

#include <algorithm>
#include <map>

#include "analysis/flow.h"
#include "support/text.h"

namespace aneroid {
namespace {

using Decision = OutputRole::Decision;

class RoleFinder {
 public:
  explicit RoleFinder(const Function& function)
      : graph_(function),
        flow_(graph_),
        decisions_(function.values.size()),
        heads_(function.values.size()) {
    for (const Op& op : function.body.ops) {
      mark(op);
    }
  }

  OutputRole role_of(ValueId id) const {
    return {.decision = decisions_[index(id)],
            .chooser = chooser_of(id),
            .function = &graph_.function,
            .is_head = heads_[index(id)],
            .follows_input = flow_.follows_input(id),
            .follows_layer = flow_.follows_layer(id),
            .is_random = flow_.follows_random(id)};
  }

 private:
  static size_t index(ValueId id) { return static_cast<size_t>(id); }

  bool is_real(ValueId id) const { return is_float(graph_.function[id].type.dtype); }

  Decision own_decision(const Op& op, ValueId result) const {
    bool reads_floats = false;
    for_each_operand(op,
                     [&](ValueId id) { reads_floats |= is_real(id) && flow_.follows_floats(id); });
    if (!reads_floats || op.type == "shape") {
      return Decision::None;
    }
    const bool truncates = op.type == "cast" && is_integer(graph_.function[result].type.dtype);
    if (truncates || has_trait(op, kRounds)) {
      return Decision::Rounding;
    }
    return is_real(result) ? Decision::None : Decision::Choice;
  }

  void mark(const Op& op) {
    const bool is_layer = sums_products(graph_, op);
    Decision before = Decision::None;
    bool follows_head = false;
    for_each_operand(op, [&](ValueId id) {
      before = std::max(before, decisions_[index(id)]);
      follows_head |= heads_[index(id)];
    });
    // Logits are also scaled, capped, masked or normalised. A sum of two tensors is a stream.
    const bool keeps_head = has_trait(op, kMovesData | kCasts) ||
                            is_one_of(op, {"sub", "tanh", "softmax", "log"}) ||
                            (is_one_of(op, {"add", "mul", "real_div"}) &&
                             (graph_.is_constant(op, "x") || graph_.is_constant(op, "y")));
    for (const ValueId id : op.outputs) {
      // Rounding to even tests what it has rounded, and is still a rounding.
      const Decision own = before == Decision::Rounding ? before : own_decision(op, id);
      decisions_[index(id)] =
          is_layer || op.type == "shape" ? Decision::None : std::max(before, own);
      heads_[index(id)] =
          is_layer ? is_one_of(op, {"linear", "matmul"}) : follows_head && keeps_head;
    }
  }

  const Op* chooser_of(ValueId id) const {
    const Op* op = graph_.uses.producer(id);
    while (op != nullptr && has_trait(*op, kReshapes | kCasts) && op->input("x")) {
      id = *op->input("x");
      op = graph_.uses.producer(id);
    }
    return op != nullptr && (is_ranking(*op) || is_comparison(*op)) &&
                   own_decision(*op, id) == Decision::Choice
               ? op
               : nullptr;
  }

  Graph graph_;
  Flow flow_;
  std::vector<Decision> decisions_;
  std::vector<bool> heads_;
};

OutputRole role_after_kernel(std::string_view kernel) {
  kernel.remove_prefix(std::min(kernel.rfind(':') + 1, kernel.size()));
  const auto is_among = [&](std::string_view names) {
    return std::ranges::count(split(names, ' '), kernel) > 0;
  };
  return {.decision = is_among("argmax argmin topk sort max min gt ge lt le") ? Decision::Choice
                                                                              : Decision::None,
          .is_head = is_among("cat constant_pad_nd addmm mm")};
}

}  // namespace

bool is_comparison(const Op& op) {
  return is_one_of(op, {"less", "less_equal", "greater", "greater_equal"});
}

bool is_ranking(const Op& op) {
  return is_one_of(op, {"reduce_argmax", "reduce_argmin", "topk", "argsort"});
}

std::vector<OutputRole> output_roles(const Model& model, const std::string& method) {
  if (model.is_core_ai()) {
    return {};
  }
  std::map<const Function*, RoleFinder> finders;
  std::vector<OutputRole> roles;
  const MethodPorts ports = ports_of(model, method);
  roles.reserve(ports.outputs.size());
  for (const auto& [maker, kernel] : ports.outputs) {
    roles.push_back(maker ? finders.try_emplace(maker->function, *maker->function)
                                .first->second.role_of(maker->id)
                          : role_after_kernel(kernel));
  }
  return roles;
}

std::vector<OutputRole> output_roles(const Function& function) {
  const RoleFinder finder(function);
  std::vector<OutputRole> roles;
  std::ranges::transform(function.body.outputs, std::back_inserter(roles),
                         [&](ValueId id) { return finder.role_of(id); });
  return roles;
}

}  // namespace aneroid
