#include "passes/guards.h"

#include <algorithm>
#include <cmath>

#include "analysis/graph.h"
#include "analysis/patterns.h"

namespace aneroid::passes {
namespace {

/// How many ops may lie between a guard and what it guards.
constexpr int kFurthestGuard = 6;

enum class Guard : uint8_t { None, Tiny, NearlyWhole };

Guard guard_of(double value) {
  constexpr double kLeastExact = 0x1p-16;
  const double whole = std::round(value);
  const double gap = std::abs(value - whole);
  if (gap == 0 || !std::isfinite(value)) {
    return Guard::None;
  }
  if (whole == 0) {
    return gap < kLeastExact ? Guard::Tiny : Guard::None;
  }
  // fp16 keeps under five bits of such a gap.
  return std::abs(whole) == 1 && gap < 0x1p-6 ? Guard::NearlyWhole : Guard::None;
}

bool is_arithmetic(const Op& op) {
  return has_trait(op, kCasts | kReshapes | kRearranges) ||
         is_one_of(op, {"add", "sub", "mul", "real_div", "maximum", "minimum", "clip", "select",
                        "abs", "sqrt", "relu", "sigmoid", "tanh", "exp", "softmax"});
}

class GuardSearch {
 public:
  GuardSearch(const Function& function, const UseDef& uses) : function_(function), uses_(uses) {}

  std::set<const Op*> run() && {
    for (const Op& op : function_.body.ops) {
      if (is_nan_test(function_, op)) {
        keep_nan_test(op);
      } else if (is_one_of(op, {"add", "sub", "maximum", "minimum", "clip", "select"})) {
        for_each_operand(op, [&](ValueId id) { follow_guard(op, id); });
      }
    }
    return std::move(kept_);
  }

 private:
  /// A `select` too, since it is handed the NaN that it leaves out.
  void keep_nan_test(const Op& test) {
    kept_.insert(&test);
    for (const Op* user : uses_.users(test.outputs[0])) {
      if (user->type == "select") {
        kept_.insert(user);
      }
    }
  }

  void follow_guard(const Op& op, ValueId bound) {
    const Tensor* tensor = function_.constant(bound);
    if (tensor == nullptr || tensor->count() != 1 || !is_float(tensor->dtype())) {
      return;
    }
    const Guard guard = guard_of(tensor->to_reals()[0]);
    // A norm's epsilon only divides what is as small as itself, so it need only stay above 0.
    const bool shows_in_quotients =
        guard == Guard::NearlyWhole || (guard == Guard::Tiny && !follows_sum(op, kFurthestGuard));
    if (guard != Guard::None && keep_way_on(op, shows_in_quotients, kFurthestGuard)) {
      keep_way_back(op, kFurthestGuard);
    }
  }

  bool follows_sum(const Op& op, int steps) const {
    bool found = has_trait(op, kReduces);
    for_each_operand(op, [&](ValueId id) {
      const bool leads_back = steps > 0 && !found && (is_arithmetic(op) || op.type == "pow");
      const Op* source = leads_back ? uses_.producer(id) : nullptr;
      found = found || (source != nullptr && follows_sum(*source, steps - 1));
    });
    return found;
  }

  /// Keeps the ops from `op` to each that magnifies its result. Returns whether there is one.
  bool keep_way_on(const Op& op, bool shows_in_quotients, int steps) {
    const ValueId result = op.outputs[0];
    bool found = false;
    for (const Op* user : uses_.users(result)) {
      const bool divides = (user->type == "real_div" && user->input("y") == result) ||
                           is_one_of(*user, {"rsqrt", "pow", "acos", "asin", "atanh"});
      const bool magnifies = user->type == "log" || (divides && shows_in_quotients);
      const bool leads_on =
          steps > 0 && is_arithmetic(*user) && keep_way_on(*user, shows_in_quotients, steps - 1);
      if (magnifies || leads_on) {
        kept_.insert({&op, user});
        found = true;
      }
    }
    return found;
  }

  /// What the guard is compared with must be as fine as the guard. The way ends where two tensors
  /// meet, since a residual stream would otherwise leave the Neural Engine whole.
  void keep_way_back(const Op& op, int steps) {
    std::set<const Op*> sources;
    for_each_operand(op, [&](ValueId id) {
      if (!uses_.is_constant(id) && is_float(function_[id].type.dtype)) {
        sources.insert(uses_.producer(id));
      }
    });
    const Op* source = sources.size() == 1 ? *sources.begin() : nullptr;
    if (source != nullptr && steps > 0 && is_arithmetic(*source)) {
      kept_.insert(source);
      keep_way_back(*source, steps - 1);
    }
  }

  const Function& function_;
  const UseDef& uses_;
  std::set<const Op*> kept_;
};

}  // namespace

std::set<const Op*> guarded_ops(const Function& function, const UseDef& uses) {
  return GuardSearch(function, uses).run();
}

}  // namespace aneroid::passes
