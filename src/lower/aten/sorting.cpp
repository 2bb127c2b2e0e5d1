// Ops that put values in order, and pick by their rank.
#include <algorithm>
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Vars sorted(Call c) {
  const int axis = c.axis("dim", -1);
  return top(as_numbers(c.self()), size(c.self(), axis), axis, !c.flag("descending"));
}

Lowered kth_value(Call c) {
  const int axis = c.axis("dim", -1);
  Vars found = top(as_numbers(c.self()), c.arg("k").dim(), axis, true);
  for (Var& value : found) {
    value = value.rank() == 0 ? value : finished(c, narrow(value, axis, -1, 1), {axis});
  }
  return found;
}

/// The lower of the middle values, or the first NaN.
Lowered median(Call c) {
  require(element_count(c.self().shape()) != 0, "an empty tensor has no median");
  const bool is_flat = !c.has("dim") || c.self().rank() == 0;
  const Var x = as_numbers(is_flat ? flatten(c.self()) : c.self());
  const int axis = is_flat ? 0 : c.axis("dim");
  const Vars lower_half = top(x, (size(x, axis) + 1) / 2, axis, true);
  Vars found = {narrow(lower_half[0], axis, -1, 1), narrow(lower_half[1], axis, -1, 1)};
  if (is_float(x.dtype())) {
    const Var nans = cast(is_nan(x), x.dtype());
    const Var has_nan = greater(reduce("reduce_max", nans, {axis}), 0);
    const Var first = argmax(nans, axis);
    found = {where(has_nan, NAN, found[0]),
             where(has_nan, cast(first, found[1].dtype()), found[1])};
  }
  for (Var& value : found) {
    value = is_flat ? reshape(value, Dims()) : finished(c, value, {axis});
  }
  return c.has("dim") ? found : Vars{found[0]};
}

/// The first argument with the axis to rank along last, or flat if the call names none.
Var ranked_last(Call c) {
  const Var x = as_numbers(c.self());
  return c.has("dim") && x.rank() > 0 ? move_axis(x, c.axis("dim"), -1) : flatten(x);
}

/// `found`, which has lost that axis, in the shape that the call asks for.
Var with_kept_axes(Call c, Var found) {
  const int rank = c.self().rank();
  if (!c.flag("keepdim") || rank == 0) {
    return found;
  }
  return c.has("dim") ? unsqueeze(found, c.axis("dim") - rank)
                      : reshape(found, joined(sizes(found), Dims(rank, 1)));
}

/// Sorts the last axis with NaN last. Also gives the places, and how many are not NaN.
Vars sorted_before_nan(Var x) {
  const Var is_missing = is_nan(x);
  const Var places = top(is_float(x.dtype()) ? where(is_missing, INFINITY, x) : x, size(x, -1),
                         x.rank() - 1, true)[1];
  return {gather_along(x, -1, places), cast(places, DType::I64),
          count_along(!is_missing, -1, true)};
}

Lowered median_without_nan(Call c) {
  require(element_count(c.self().shape()) != 0, "an empty tensor has no median");
  const Vars order = sorted_before_nan(ranked_last(c));
  const Var middle = floor_div(maximum(order[2] - 1, 0), 2);
  return Vars{with_kept_axes(c, squeeze(gather_along(order[0], -1, middle), -1)),
              with_kept_axes(c, squeeze(gather_along(order[1], -1, middle), -1))};
}

Var quantile(Call c, bool skips_nan) {
  const Var x = ranked_last(c);
  const Vars order = sorted_before_nan(x);
  const Var rank = flatten(c.value("q")) * cast(maximum(order[2] - 1, 0), DType::F32);
  const auto at = [&](std::string_view rounding) {
    return gather_along(order[0], -1, cast(unary(rounding, rank), DType::I64));
  };
  const std::string how = c.text("interpolation", "linear");
  const Var share = how == "midpoint" ? like(rank, 0.5) : rank - floor(rank);
  Var found = how == "linear" || how == "midpoint"
                  ? at("floor") + (at("ceil") - at("floor")) * share
                  : at(how == "lower" ? "floor" : (how == "higher" ? "ceil" : "round"));
  found = skips_nan ? found : where(less(order[2], whole(x, size(x, -1))), NAN, found);
  return with_kept_axes(c, c.value("q").rank() == 0 ? squeeze(found, -1) : move_axis(found, -1, 0));
}

}  // namespace

Vars top(Var x, const Dim& count, int axis, bool ascending) {
  if (x.rank() == 0 || element_count(x.shape()) == 0 || count.is(0)) {
    const Var none = x.rank() == 0 ? x : narrow(x, axis, 0, count);
    return {none, full(x.builder(), sizes(none), DType::I64, 0)};
  }
  if (count.is_known()) {
    return x.builder().results(
        "topk", {{"x", x}, {"k", count.known()}, {"axis", axis}, {"ascending", ascending}});
  }
  // MIL's `k` must be a constant.
  const Var order = x.builder().op("argsort", {{"x", x}, {"axis", axis}, {"ascending", ascending}});
  const Var places = count == size(x, axis) ? order : narrow(order, axis, 0, count);
  return {gather_along(x, axis, places), places};
}

Family sorting_ops() {
  constexpr std::string_view kSort = "self dim descending | self stable dim descending";
  constexpr std::string_view kQuantile = "self q dim keepdim interpolation";
  return {
      {"argsort", kSort, [](Call c) { return sorted(c)[1]; }},
      {"kthvalue", "self k dim keepdim", kth_value},
      {"median", "self | self dim keepdim", median},
      {"msort", "self",
       [](Call c) { return top(as_numbers(c.self()), size(c.self(), 0), 0, true)[0]; }},
      {"nanmedian", "self | self dim keepdim", median_without_nan},
      {"nanquantile", kQuantile, [](Call c) { return quantile(c, true); }},
      {"quantile", kQuantile, [](Call c) { return quantile(c, false); }},
      {"sort", kSort, sorted},
      {"topk", "self k dim largest sorted",
       [](Call c) {
         return top(as_numbers(c.self()), c.arg("k").dim(), c.axis("dim", -1),
                    !c.flag("largest", true));
       }},
  };
}

}  // namespace aneroid::lower
