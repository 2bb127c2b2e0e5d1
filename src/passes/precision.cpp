#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/flow.h"
#include "ir/core_ml_facts.h"
#include "passes/exact_ops.h"
#include "passes/guards.h"
#include "support/small_floats.h"

namespace aneroid::passes {
namespace {

/// Below this, fp16 has fewer than 8 bits left.
constexpr double kFaint = 0x1p-16;
/// Larger constants are weights, which are not read.
constexpr int64_t kInspected = 1 << 16;

class Planner {
 public:
  Planner(const lower::LoweredProgram& program, const ObservedRanges* ranges)
      : program_(program),
        function_(program.function),
        graph_(function_),
        uses_(graph_.uses),
        flow_(graph_),
        ranges_(ranges) {}

  std::set<const Op*> plan(const std::set<ValueId>& results) {
    wide_ = guarded_ops(function_, uses_);
    const std::set<const Op*> growing = exact_ops(program_, ranges_);
    find_negligible();
    for (const Op& op : function_.body.ops) {
      if (!op.is_constant() && touches_floats(op) &&
          (is_out_of_range(op) || growing.contains(&op))) {
        wide_.insert(&op);
      }
    }
    const auto is_asked = [&](ValueId id) { return results.contains(id); };
    std::set<const Op*> exact;
    for (auto& op : std::views::reverse(function_.body.ops)) {
      if (!op.is_constant() && !has_trait(op, kLayer) && touches_floats(op) &&
          (exact.contains(&op) || rounds_input(op) || op.type == "non_maximum_suppression" ||
           std::ranges::any_of(op.outputs, is_asked))) {
        wide_.insert(&op);
        for_each_operand(
            op, [&](ValueId id) { exact.insert(is_real(id) ? uses_.producer(id) : nullptr); });
      }
    }
    // A layer needs its compressed weight in its own dtype.
    for (const Op& op : function_.body.ops) {
      const auto is_wide = [&](const Op* user) { return wide_.contains(user); };
      if (op.is_decoder() && std::ranges::any_of(uses_.users(op.outputs[0]), is_wide)) {
        wide_.insert(&op);
        wide_.insert(uses_.users(op.outputs[0]).begin(), uses_.users(op.outputs[0]).end());
      }
    }
    return wide_;
  }

 private:
  bool is_real(ValueId id) const { return is_float(function_[id].type.dtype); }

  template <typename Test>
  static bool any_value(const Op& op, Test test) {
    bool found = std::ranges::any_of(op.outputs, test);
    for_each_operand(op, [&](ValueId id) { found = found || test(id); });
    return found;
  }

  bool touches_floats(const Op& op) const {
    return any_value(op, [&](ValueId id) { return is_real(id); });
  }

  /// The largest finite magnitude of a small constant or of an observed value; 0 if not known.
  double peak(ValueId id) const {
    double largest = 0;
    if (const Tensor* tensor = function_.constant(id);
        tensor != nullptr && tensor->count() <= kInspected) {
      std::ranges::for_each(tensor->to_reals(), [&](double value) {
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
      });
    } else if (ranges_ != nullptr) {
      largest = peak_in(*ranges_, function_[id].name);
    }
    return largest;
  }

  bool is_faint(ValueId id) const {
    const double largest = is_real(id) ? peak(id) : 0;
    return largest > 0 && largest < kFaint;
  }

  /// Finds the faint results that only end up added to larger ones, as a norm's epsilon does.
  void find_negligible() {
    const auto absorbs = [&](const Op* user) {
      return (is_one_of(*user, {"add", "sub"}) && peak(user->outputs[0]) >= kFaint) ||
             is_layer_scale(*user) ||
             ((user->type == "mul" || has_trait(*user, kReshapes | kRearranges | kSlices)) &&
              negligible_.contains(user->outputs[0]));
    };
    for (const Op& op : std::views::reverse(function_.body.ops)) {
      for (const ValueId id : op.outputs) {
        if (!op.is_constant() && is_faint(id) && std::ranges::all_of(uses_.users(id), absorbs) &&
            std::ranges::count(function_.body.outputs, id) == 0) {
          negligible_.insert(id);
        }
      }
    }
  }

  /// Whether `id` only ends up in sums that reach `least`.
  bool is_added_to(ValueId id, double least) const {
    return !uses_.is_returned(id) && std::ranges::all_of(uses_.users(id), [&](const Op* user) {
      return has_trait(*user, kReshapes | kRearranges)
                 ? is_added_to(user->outputs[0], least)
                 : is_one_of(*user, {"add", "sub"}) && peak(user->outputs[0]) >= least;
    });
  }

  /// Whether `op` scales a branch down before it joins a stream, as a layer scale does, and what
  /// fp16 loses of a faint factor is then below the stream's last bit.
  bool is_layer_scale(const Op& op) const {
    if (op.type != "mul") {
      return false;
    }
    const double branch = std::max(peak(*op.input("x")), peak(*op.input("y")));
    return is_added_to(op.outputs[0], std::max(branch * 0x1p-10, kFaint));
  }

  bool is_out_of_range(const Op& op) const {
    return any_value(op, [&](ValueId id) {
      // A tiny constant that is added or compared with is an epsilon, which only has to stay above
      // 0.
      const bool must_be_exact =
          function_.constant(id) == nullptr
              ? !negligible_.contains(id)
              : is_one_of(op, {"mul", "real_div", "pow", "quantize", "dequantize"});
      // What is computed may grow on other inputs. A constant or a mask will not.
      const bool is_settled =
          uses_.is_constant(id) || flow_.may_be_mask(id) || !flow_.follows_input(id);
      return (is_real(id) && peak(id) > (is_settled ? kHalfMax : kSumLimit - 1)) ||
             (must_be_exact && is_faint(id) && !is_layer_scale(op));
    });
  }

  /// Whether `op` rounds an input to an integer, which rounding it to fp16 first could change by 1.
  bool rounds_input(const Op& op) const {
    if (!is_one_of(op, {"floor", "ceil", "round"})) {
      return false;
    }
    const Op* source = uses_.producer(*op.input("x"));
    while (source != nullptr && is_one_of(*source, {"abs", "identity"})) {
      source = uses_.producer(*source->input("x"));
    }
    return source == nullptr;
  }

  const lower::LoweredProgram& program_;
  const Function& function_;
  Graph graph_;
  const UseDef& uses_;
  Flow flow_;
  const ObservedRanges* ranges_;
  std::set<const Op*> wide_;
  std::set<ValueId> negligible_;
};

}  // namespace

std::vector<ValueId> sensitive_results(const Function& function) {
  const auto is_real = [&](ValueId id) { return is_float(function[id].type.dtype); };
  std::vector<ValueId> results;
  for (const Op& op : function.body.ops) {
    bool reads_floats = false;
    for_each_operand(op, [&](ValueId id) { reads_floats |= is_real(id); });
    if (reads_floats && !op.is_constant() && op.type != "shape" && !op.outputs.empty() &&
        (has_trait(op, kRounds | kMagnifies) || !std::ranges::all_of(op.outputs, is_real))) {
      results.push_back(op.outputs[0]);
    }
  }
  return results;
}

PrecisionPlan::PrecisionPlan(const lower::LoweredProgram& program, const ObservedRanges* ranges,
                             const std::set<ValueId>& exact)
    : is_half_(true), wide_(Planner(program, ranges).plan(exact)) {}

}  // namespace aneroid::passes
