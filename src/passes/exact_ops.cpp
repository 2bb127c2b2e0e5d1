#include "passes/exact_ops.h"

#include <algorithm>
#include <map>

#include "analysis/flow.h"
#include "ir/core_ml_facts.h"

namespace aneroid::passes {
namespace {

/// More elements than this are data, such as an image or a cache, and not positions or totals.
constexpr double kMostPositions = 4096;
/// The same for a total that the caller passes back, which looks like any sum of an input.
constexpr double kMostPassedTotals = 64;
/// Below this, fp16 holds an angle to 0.004.
constexpr double kSmallAngle = 16;

class ExactSearch {
 public:
  ExactSearch(const lower::LoweredProgram& program, const ObservedRanges* ranges)
      : function_(program.function), graph_(function_), ranges_(ranges) {
    for (const lower::Port& port : program.buffers) {
      if (port.input >= 0 && port.output >= 0) {
        updates_.emplace(function_.body.outputs[port.output], function_.inputs[port.input]);
      }
    }
  }

  std::set<const Op*> run() && {
    find_totals();
    std::vector<const Op*> sensitive;
    for (const Op& op : function_.body.ops) {
      follow_counts(op);
      follow_rounding(op);
      follow_spectra(op);
      // Coordinates are positions too, and before any layer the CPU costs no hand-over.
      const bool samples_inputs = op.type == "resample" && !rounded_.contains(op.outputs[0]);
      if (is_phase(op) || samples_inputs || op.needs_fp32) {
        sensitive.push_back(&op);
      }
    }
    keep_with_sources(std::move(sensitive));
    return std::move(exact_);
  }

 private:
  bool is_real(ValueId id) const { return is_float(function_[id].type.dtype); }

  /// Finds the results that are an input plus something, and so come back as that input.
  void find_totals() {
    const Flow flow(graph_);
    std::set<ValueId> buffers;
    for (const auto& [result, buffer] : updates_) {
      buffers.insert(buffer);
      if (graph_.elements(buffer) > kMostPositions) {
        continue;
      }
      const Way way = way_between(buffer, result, flow);
      // Rows of data that fit Core ML's state stay there, although that is always fp16.
      if (Graph::from_end(graph_.shape(buffer), 1) % kStateRow != 0 || !way.meets_data) {
        keep_total(buffer, way);
      }
    }
    for (const ValueId result : function_.body.outputs) {
      if (updates_.contains(result) || graph_.elements(result) > kMostPassedTotals ||
          flow.follows_layer(result)) {
        continue;
      }
      for (const ValueId input : inputs_near(result)) {
        // A longer way from several numbers is more likely a formula than a total.
        const Way way = way_between(input, result, flow);
        if (!buffers.contains(input) && graph_.shape(input) == graph_.shape(result) &&
            (graph_.elements(input) == 1 || way.steps == 1)) {
          keep_total(input, way);
        }
      }
    }
  }

  /// The ops that lead from one value to another without a layer.
  struct Way {
    std::set<const Op*> ops;
    /// How many of them do more than move data.
    int steps = 0;
    bool adds = false;
    /// Whether floats from other inputs join it.
    bool meets_data = false;
  };

  /// The nearest ops that `result` comes from without a layer, from the first to the last.
  std::vector<const Op*> ops_before(ValueId result) const {
    constexpr size_t kMostOps = 32;
    std::vector<const Op*> ops;
    const auto add = [&](ValueId id) {
      const Op* op = graph_.uses.producer(id);
      if (op != nullptr && is_real(id) && !op->is_constant() && !sums_products(graph_, *op) &&
          ops.size() < kMostOps && std::ranges::count(ops, op) == 0) {
        ops.push_back(op);
      }
    };
    add(result);
    for (size_t next = 0; next < ops.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
      for_each_operand(*ops[next], add);
    }
    std::ranges::sort(ops);  // They lie in one vector, in order.
    return ops;
  }

  std::set<ValueId> inputs_near(ValueId result) const {
    std::set<ValueId> inputs;
    for (const Op* op : ops_before(result)) {
      for_each_operand(*op, [&](ValueId id) {
        if (is_real(id) && graph_.uses.producer(id) == nullptr && !graph_.uses.is_constant(id)) {
          inputs.insert(id);
        }
      });
    }
    return inputs;
  }

  Way way_between(ValueId start, ValueId result, const Flow& flow) const {
    Way way;
    std::set<ValueId> reached = {start};
    for (const Op* op : ops_before(result)) {
      bool is_reached = false;
      bool has_data = false;
      for_each_operand(*op, [&](ValueId id) {
        is_reached |= reached.contains(id);
        has_data |= !reached.contains(id) && is_real(id) && flow.follows_input(id);
      });
      if (is_reached) {
        reached.insert(op->outputs.begin(), op->outputs.end());
        way.ops.insert(op);
        way.steps += has_trait(*op, kMovesData | kCasts) ? 0 : 1;
        way.adds |= is_one_of(*op, {"add", "sub"});
        way.meets_data |= has_data;
      }
    }
    return way;
  }

  void keep_total(ValueId total, const Way& way) {
    if (!way.adds) {
      return;
    }
    exact_.insert(way.ops.begin(), way.ops.end());
    if (!way.meets_data && graph_.elements(total) == 1) {
      counted_.insert(total);
    }
  }

  /// Keeps `op` if it works on nothing but counters and integers that were cast to floats, which
  /// fp16 holds only up to 2048. The ops on integers are on the CPU anyway.
  void follow_counts(const Op& op) {
    bool has_count = false;
    bool has_other = sums_products(graph_, op) && op.type != "matmul";
    for_each_operand(op, [&](ValueId id) {
      const bool is_count =
          counted_.contains(id) || (op.type == "cast" && function_[id].type.dtype == DType::I64);
      has_count = has_count || is_count;
      has_other = has_other || (!is_count && is_real(id) && !graph_.uses.is_constant(id));
    });
    if (!has_count || has_other) {
      return;
    }
    exact_.insert(&op);
    if (!has_trait(op, kSquashes)) {
      std::ranges::copy_if(op.outputs, std::inserter(counted_, counted_.end()),
                           [&](ValueId id) { return is_real(id); });
    }
  }

  /// Notes the values that a layer has already rounded, which fp32 would not make any better. A
  /// running sum of those grows, and so has more to lose.
  void follow_rounding(const Op& op) {
    bool is_rounded = sums_products(graph_, op);
    for_each_operand(op, [&](ValueId id) { is_rounded |= rounded_.contains(id); });
    if (op.type == "cumsum") {
      exact_.insert(&op);
    } else if (is_rounded && op.type != "shape") {
      rounded_.insert(op.outputs.begin(), op.outputs.end());
    }
  }

  /// Keeps the way from what needs fp32 to a logarithm soon after, since a power spectrum spans
  /// more decades than fp16 does, and the logarithm makes the faintest count.
  void follow_spectra(const Op& op) {
    constexpr int kFurthest = 12;
    int steps = op.needs_fp32 ? 0 : kFurthest;
    for_each_operand(op, [&](ValueId id) {
      if (const auto found = steps_from_fp32_.find(graph_.uses.producer(id));
          found != steps_from_fp32_.end() && is_real(id)) {
        steps = std::min(steps, found->second + (has_trait(op, kMovesData) ? 0 : 1));
      }
    });
    if (steps < kFurthest) {
      steps_from_fp32_[&op] = steps;
      if (op.type == "log") {
        keep_back_to_fp32(op);
      }
    }
  }

  void keep_back_to_fp32(const Op& last) {
    for (std::vector pending = {&last}; !pending.empty();) {
      const Op* op = pending.back();
      pending.pop_back();
      if (steps_from_fp32_.erase(op) > 0) {
        exact_.insert(op);
        for_each_operand(*op, [&](ValueId id) { pending.push_back(graph_.uses.producer(id)); });
      }
    }
  }

  bool is_phase(const Op& op) const {
    if (!is_one_of(op, {"sin", "cos"}) || rounded_.contains(op.outputs[0])) {
      return false;
    }
    const ValueId angle = *op.input("x");
    return graph_.elements(angle) <= kMostPositions || ranges_ == nullptr ||
           peak_in(*ranges_, function_[angle].name) > kSmallAngle || has_small_source(angle);
  }

  /// Whether `id` is made of positions by broadcasting, as a table of angles is.
  bool has_small_source(ValueId id) const {
    constexpr int kFurthest = 8;
    for (int step = 0; step < kFurthest && graph_.elements(id) > kMostPositions; ++step) {
      const Op* op = graph_.uses.producer(id);
      if (op == nullptr) {
        break;
      }
      for_each_operand(*op,
                       [&](ValueId source) { id = graph_.uses.is_constant(source) ? id : source; });
    }
    return graph_.elements(id) <= kMostPositions;
  }

  void keep_with_sources(std::vector<const Op*> pending) {
    std::set<const Op*> seen(pending.begin(), pending.end());
    while (!pending.empty()) {
      const Op& op = *pending.back();
      pending.pop_back();
      exact_.insert(&op);
      for_each_operand(op, [&](ValueId id) {
        const Op* source = graph_.uses.producer(id);
        if (source != nullptr && !source->is_constant() && is_real(id) && !rounded_.contains(id) &&
            seen.insert(source).second) {
          pending.push_back(source);
        }
      });
    }
  }

  const Function& function_;
  Graph graph_;
  const ObservedRanges* ranges_;
  std::set<const Op*> exact_;
  /// The buffer that each of these results replaces.
  std::multimap<ValueId, ValueId> updates_;
  std::set<ValueId> counted_;
  std::set<ValueId> rounded_;
  std::map<const Op*, int> steps_from_fp32_;
};

}  // namespace

std::set<const Op*> exact_ops(const lower::LoweredProgram& program, const ObservedRanges* ranges) {
  return ExactSearch(program, ranges).run();
}

}  // namespace aneroid::passes
