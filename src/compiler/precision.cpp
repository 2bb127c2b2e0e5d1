#include "compiler/precision.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/small_floats.h"

namespace aneroid::compiler {
namespace {

/// Below this, fp16 has fewer than 8 bits left.
constexpr double kFaint = 0x1p-16;
/// Larger constants are weights, which are not read.
constexpr int64_t kInspected = 1 << 16;

bool is_layer(const Op& op) {
  return is_one_of(op, {"linear", "conv", "conv_transpose", "matmul"});
}

class Planner {
 public:
  Planner(const Function& function, const ObservedRanges* ranges)
      : function_(function), uses_(function), ranges_(ranges) {}

  std::set<const Op*> plan(Caution caution) {
    find_negligible();
    for (const Op& op : function_.body.ops) {
      if (!op.is_constant() && touches_floats(op) && (is_out_of_range(op) || counts(op))) {
        wide_.insert(&op);
      }
    }
    std::set<const Op*> exact;
    for (auto& op : std::views::reverse(function_.body.ops)) {
      if (!op.is_constant() && !is_layer(op) && touches_floats(op) &&
          (exact.contains(&op) || rounds_input(op) || is_touchy(op, caution))) {
        wide_.insert(&op);
        for_each_operand(
            op, [&](ValueId id) { exact.insert(is_real(id) ? uses_.producer(id) : nullptr); });
      }
    }
    // A layer needs its compressed weight in its own dtype.
    for (const Op& op : function_.body.ops) {
      const auto is_wide = [&](const Op* user) { return wide_.contains(user); };
      if (op.type.starts_with("constexpr_") &&
          std::ranges::any_of(uses_.users(op.outputs[0]), is_wide)) {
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
    } else if (ranges_ != nullptr && ranges_->contains(function_[id].name)) {
      largest = ranges_->at(function_[id].name);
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
             (user->type == "mul" && negligible_.contains(user->outputs[0]));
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

  bool is_out_of_range(const Op& op) const {
    return any_value(op, [&](ValueId id) {
      // A tiny constant that is added or compared with is an epsilon, which only has to stay above
      // 0.
      const bool must_be_exact = function_.constant(id) == nullptr
                                     ? !negligible_.contains(id)
                                     : is_one_of(op, {"mul", "real_div", "pow"});
      return (is_real(id) && peak(id) > kHalfMax) || (must_be_exact && is_faint(id));
    });
  }

  /// Whether `op` works on nothing but integers that were cast to floats, which fp16 holds only up
  /// to 2048. Their ops are on the CPU anyway.
  bool counts(const Op& op) {
    bool has_count = false;
    bool has_other = is_layer(op) && op.type != "matmul";
    for_each_operand(op, [&](ValueId id) {
      const bool is_count =
          counted_.contains(id) || (op.type == "cast" && function_[id].type.dtype == DType::I64);
      has_count = has_count || is_count;
      has_other = has_other || (!is_count && is_real(id) && !uses_.is_constant(id));
    });
    if (has_count && !has_other && !is_one_of(op, {"sin", "cos", "tanh", "sigmoid", "softmax"})) {
      std::ranges::copy_if(op.outputs, std::inserter(counted_, counted_.end()),
                           [&](ValueId id) { return is_real(id); });
    }
    return has_count && !has_other;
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

  bool is_touchy(const Op& op, Caution caution) const {
    const bool decides =
        std::ranges::any_of(op.outputs, [&](ValueId id) { return !is_real(id); }) ||
        is_one_of(op, {"floor", "ceil", "round", "sign", "mod", "floor_div"});
    const bool magnifies = is_one_of(
        op, {"exp",    "exp2",        "log",        "pow",        "real_div", "rsqrt",
             "sqrt",   "sin",         "cos",        "tan",        "sinh",     "cosh",
             "acos",   "asin",        "atanh",      "sub",        "softmax",  "layer_norm",
             "cumsum", "reduce_prod", "reduce_sum", "reduce_mean"});
    return op.type != "shape" && ((caution >= Caution::Decisions && decides) ||
                                  (caution >= Caution::Sensitive && magnifies));
  }

  const Function& function_;
  UseDef uses_;
  const ObservedRanges* ranges_;
  std::set<const Op*> wide_;
  std::set<ValueId> counted_;
  std::set<ValueId> negligible_;
};

}  // namespace

PrecisionPlan::PrecisionPlan(const Function& function, const ObservedRanges* ranges,
                             Caution caution)
    : is_half_(true), wide_(Planner(function, ranges).plan(caution)) {}

}  // namespace aneroid::compiler
