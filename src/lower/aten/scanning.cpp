// Ops that combine each element with all that come before it.
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Calls `step` with 1, 2, 4, ... until that reaches the length of the axis. Combining each element
/// with the one so far before it then covers all before it.
template <typename Step>
void for_each_shift(Var x, int axis, Step step) {
  const int64_t longest = largest_size(x, axis);
  require(longest != kUnknown, "its axis has no upper bound; export it with Dim(max=...)");
  for (int64_t shift = 1; shift < longest; shift *= 2) {
    step(shift);
  }
}

Var moved_on(Var x, int axis, int64_t shift, double filler) {
  return pad(x, axis, shift, -shift, filler);
}

Lowered running_product(Call c) {
  Var x = as_numbers(c.x());
  const int axis = c.axis("dim");
  for_each_shift(c.self(), axis, [&](int64_t shift) { x = x * moved_on(x, axis, shift, 1); });
  return x;
}

Lowered running_log_sum(Call c) {
  Var x = c.x();
  const int axis = c.axis("dim");
  for_each_shift(c.self(), axis, [&](int64_t shift) {
    const Var other = moved_on(x, axis, shift, -INFINITY);
    x = maximum(x, other) + log1p(exp(where(equal(x, other), 0.0, -abs(x - other))));
  });
  return x;
}

/// PyTorch gives the last place of equal ones, and lets NaN win.
Vars running_extreme(Call c, std::string_view keeps) {
  Var x = as_numbers(c.x());
  const int axis = c.axis("dim");
  const Var steps = along(arange(c.builder(), size(x, axis)), axis, x.rank());
  Var places = expand(steps, sizes(x));
  for_each_shift(c.self(), axis, [&](int64_t shift) {
    const Var other = moved_on(x, axis, shift, 0);
    const Var stays = binary(keeps, x, other) | is_nan(x) | less(steps, static_cast<double>(shift));
    places = where(stays, places, moved_on(places, axis, shift, 0));
    x = where(stays, x, other);
  });
  return {x, places};
}

}  // namespace

Var running_sum(Var x, int64_t axis) {
  return x.rank() == 0 ? x
                       : x.builder().op("cumsum", {{"x", as_numbers(x)},
                                                   {"axis", axis},
                                                   {"exclusive", false},
                                                   {"reverse", false}});
}

Family scanning_ops() {
  return {
      {"cummax", "self dim", [](Call c) { return running_extreme(c, "greater_equal"); }},
      {"cummin", "self dim", [](Call c) { return running_extreme(c, "less_equal"); }},
      {"cumprod", "self dim dtype", running_product},
      {"cumsum", "self dim dtype", [](Call c) { return running_sum(c.x(), c.axis("dim")); }},
      {"logcumsumexp _logcumsumexp", "self dim", running_log_sum},
  };
}

}  // namespace aneroid::lower
