#include "compress/inventory.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <ranges>

#include "analysis/layers.h"
#include "analysis/modules.h"
#include "compress/rotation.h"
#include "ir/content_key.h"
#include "ir/core_ml_facts.h"
#include "rewrite/stored_weight.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::compress {
namespace {

/// Below this many elements, scales and decoding cost more than they save.
constexpr int64_t kWorthCompressing = 2048;
/// The covariance of this many takes 1 GB.
constexpr int64_t kMostColumns = 16384;

std::optional<Use> use_in(const Graph& graph, const Op& op) {
  if (op.type == "gather") {
    const bool picks_rows = graph.integer(op, "axis", 0) == 0 && graph.shape(op, "x").size() == 2 &&
                            graph.integer(op, "batch_dims", 0) == 0;
    return picks_rows && graph.is_constant(op, "x")
               ? std::optional(Use{Use::Kind::Lookup, 0, &op, "x", "indices"})
               : std::nullopt;
  }
  const std::optional<ValueId> weight = weight_of(graph, op);
  if (!weight) {
    return std::nullopt;
  }
  if (op.type != "matmul") {
    const Use::Kind kind = op.type == "conv" ? Use::Kind::Convolution : Use::Kind::Other;
    return Use{op.type == "linear" ? Use::Kind::Product : kind, 0, &op, "weight", "x"};
  }
  if (weight != op.input("y")) {
    return Use{Use::Kind::Other, 0, &op, "x", "y"};
  }
  const bool is_by_rows = graph.shape(*weight).size() == 2 &&
                          graph.integer(op, "transpose_y", 0) != 0 &&
                          graph.integer(op, "transpose_x", 0) == 0;
  return Use{is_by_rows ? Use::Kind::Product : Use::Kind::Other, 0, &op, "y", "x"};
}

/// Where groups do not divide the weight, it gets smaller ones that do. Failing that, blocks give
/// way to more bits, so that it loses no more than was asked.
Scheme fitted(const Scheme& scheme, const Shape& shape) {
  const int64_t size = shape[scheme.is_even() ? 1 : 0];
  if (scheme.group == 0 || size < scheme.group) {
    return {scheme.dtype};
  }
  const int64_t least = scheme.is_even() ? (scheme.group + 3) / 4 : kFastPaletteGroup;
  for (int64_t group = scheme.group; group >= least; --group) {
    if (size % group == 0) {
      return {scheme.dtype, group};
    }
  }
  return {scheme.is_even() ? DType::I8 : scheme.dtype};
}

/// With 8 bits or with block scales, outliers cost too little to pay for the extra ops.
bool gains_by_rotation(const Scheme& scheme) {
  return scheme.bits() < 8 && (scheme.is_palette() || scheme.group == 0);
}

class Taker {
 public:
  Taker(std::vector<const Function*> functions, const Goal& goal, const Scope& scope)
      : goal_(goal), scope_(scope), inventory_{std::move(functions)} {}

  Inventory take() {
    for (const Function* function : inventory_.functions) {
      graphs_.emplace_back(*function);
      add_uses(static_cast<int>(graphs_.size()) - 1);
    }
    std::ranges::for_each(goal_.layers, [&](const LayerChoice& choice) { require_match(choice); });
    for (Weight& weight : inventory_.weights) {
      describe(weight);
    }
    std::erase_if(inventory_.weights, [](const Weight& weight) { return weight.schemes.empty(); });
    form_groups();
    for (Group& group : inventory_.groups) {
      group.can_rotate &= std::ranges::any_of(group.weights, [&](int i) {
        return std::ranges::any_of(inventory_.weights[i].schemes, gains_by_rotation);
      });
    }
    return std::move(inventory_);
  }

 private:
  void add_uses(int index) {
    const Graph& graph = graphs_[index];
    const std::vector<std::string> modules = modules_of(graph.function, graph.uses);
    std::map<ValueId, int> numbers;
    for (const Op& op : graph.function.body.ops) {
      std::optional<Use> use = use_in(graph, op);
      if (!use || op.needs_fp32 || graph.is_constant(op, use->input)) {
        continue;
      }
      const ValueId id = *op.input(use->parameter);
      const std::optional<StoredWeight> stored = StoredWeight::find(graph.function, graph.uses, id);
      if (!stored || !is_float(stored->type().dtype) || stored->type().rank() < 2 ||
          (!scope_.takes_layer && graph.elements(id) < kWorthCompressing) ||
          (scope_.takes_layer && use->kind != Use::Kind::Lookup &&
           !scope_.takes_layer(graph, op))) {
        continue;
      }
      if (!numbers.contains(id)) {
        numbers[id] = number_of(stored->decoded(), graph.function[id].name);
      }
      use->function = index;
      use->module = op.index >= 0 && op.index < std::ssize(modules) ? modules[op.index] : op.module;
      inventory_.weights[numbers[id]].uses.push_back(*use);
    }
  }

  int number_of(const Tensor& values, const std::string& name) {
    const int number = distinct_.number_of(values);
    if (number == std::ssize(inventory_.weights)) {
      inventory_.weights.push_back({name, values});
    }
    return number;
  }

  static bool matches(const LayerChoice& choice, const Weight& weight) {
    return std::ranges::any_of(weight.uses,
                               [&](const Use& use) { return choice.matches(use.module); });
  }

  void require_match(const LayerChoice& choice) const {
    std::vector<std::string> parts;
    for (const Weight& weight : inventory_.weights) {
      if (matches(choice, weight)) {
        return;
      }
      std::ranges::copy(split(weight.uses[0].module, '.') |
                            std::views::transform([](auto part) { return std::string(part); }),
                        std::back_inserter(parts));
    }
    fail("--layer: no module with a weight of {} or more elements matches `{}`.{}",
         kWorthCompressing, choice.pattern, suggestion(choice.pattern, parts));
  }

  void describe(Weight& weight) const {
    const bool is_other = std::ranges::count(weight.uses, Use::Kind::Other, &Use::kind) > 0;
    std::vector<std::string> modules;
    for (Use& use : weight.uses) {
      const std::optional<ValueId> bias = use.op->input("bias");
      weight.takes_scales &=
          !is_other && (!bias || graphs_[use.function].function.constant(*bias) != nullptr);
      use.kind = is_other ? Use::Kind::Other : use.kind;
      if (!use.module.empty() && std::ranges::count(modules, use.module) == 0) {
        modules.push_back(use.module);
      }
    }
    weight.name = modules.empty() ? weight.name : join(modules, " + ");
    weight.schemes = schemes_for(weight);
  }

  /// Empty if the weight is none of the goal's business.
  std::vector<Scheme> schemes_for(const Weight& weight) const {
    const bool is_other = weight.uses[0].kind == Use::Kind::Other;
    for (const LayerChoice& choice : std::views::reverse(goal_.layers)) {
      if (matches(choice, weight)) {
        require(!is_other || !choice.scheme.is_even(),
                "--layer: `{}` has no row for each output to scale, so it takes only palettes",
                weight.name);
        return {fitted(choice.scheme, weight.values.shape())};
      }
    }
    const bool is_table = !is_other && std::ranges::none_of(weight.uses, &Use::is_layer);
    if (is_table &&
        (!goal_.includes_tables || (scope_.takes_table && !scope_.takes_table(weight.values)))) {
      return {};
    }
    if (goal_.bits) {
      return has_long_stride(weight)
                 ? (is_other ? std::vector<Scheme>{{}} : std::vector<Scheme>{{DType::I8}, {}})
                 : std::vector<Scheme>{{DType::U2}, {DType::U3}, {DType::U4},
                                       {DType::U6}, {DType::U8}, {}};
    }
    if (goal_.scheme.is_plain() || (is_other && goal_.scheme.is_even())) {
      return {};
    }
    return {is_other ? Scheme{goal_.scheme.dtype} : fitted(goal_.scheme, weight.values.shape())};
  }

  /// Apple advises against palettes in such a convolution.
  bool has_long_stride(const Weight& weight) const {
    return std::ranges::any_of(weight.uses, [&](const Use& use) {
      return std::ranges::any_of(graphs_[use.function].integers(*use.op, "strides"),
                                 [](int64_t stride) { return stride > 2; });
    });
  }

  bool can_rotate(const Use& use) const {
    const Function& function = graphs_[use.function].function;
    const Type& input = function[*use.op->input(use.input)].type;
    // A reshape can leave only one size open.
    return (use.kind == Use::Kind::Product || use.kind == Use::Kind::Lookup) && input.ranked &&
           std::ranges::count(input.shape, kUnknown) <= 1;
  }

  void form_groups() {
    std::vector<int> parents(inventory_.weights.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root = [&](int at) {
      while (parents[at] != at) {
        at = parents[at];
      }
      return at;
    };
    std::map<std::pair<int, ValueId>, int> readers;
    for (int i = 0; i < std::ssize(parents); ++i) {
      for (const Use& use : inventory_.weights[i].uses) {
        if (use.kind == Use::Kind::Product) {
          const std::pair input(use.function, *use.op->input(use.input));
          parents[root(i)] = root(readers.try_emplace(input, i).first->second);
        }
      }
    }
    std::map<int, int> groups;
    for (int i = 0; i < std::ssize(parents); ++i) {
      join_group(i, groups.try_emplace(root(i), groups.size()).first->second);
    }
  }

  void join_group(int index, int number) {
    Weight& weight = inventory_.weights[index];
    if (number == std::ssize(inventory_.groups)) {
      const bool has_covariance =
          std::ranges::any_of(weight.uses, &Use::is_layer) && weight.columns() <= kMostColumns;
      inventory_.groups.push_back({{},
                                   weight.columns(),
                                   has_covariance,
                                   has_covariance && Rotation::width_for(weight.columns()) > 0});
    }
    Group& group = inventory_.groups[number];
    weight.group = number;
    group.weights.push_back(index);
    group.can_rotate &=
        std::ranges::all_of(weight.uses, [&](const Use& use) { return can_rotate(use); });
  }

  const Goal& goal_;
  const Scope& scope_;
  Inventory inventory_;
  std::deque<Graph> graphs_;
  DistinctTensors distinct_;
};

}  // namespace

double Inventory::elements() const {
  double count = 0;
  for (const Weight& weight : weights) {
    count += static_cast<double>(weight.values.count());
  }
  return count;
}

Inventory take_inventory(std::vector<const Function*> functions, const Goal& goal,
                         const Scope& scope) {
  return Taker(std::move(functions), goal, scope).take();
}

}  // namespace aneroid::compress
