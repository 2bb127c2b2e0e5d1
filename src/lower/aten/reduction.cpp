#include <algorithm>
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Reduces over the call's axes. MIL leaves the result for no elements open, so that is given.
Var reduced(Call c, std::string_view type, Var x, double of_nothing = NAN) {
  const Ints axes = c.axes("dim");
  if (element_count(x.shape()) != 0) {
    return reduce(type, as_numbers(x), axes, c.flag("keepdim"));
  }
  Dims kept = sizes(x);
  std::ranges::for_each(axes, [&](int64_t axis) { kept[axis] = 1; });
  return finished(c, full(c.builder(), kept, x.dtype(), of_nothing), axes);
}

Var count_over(Call c, const Ints& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) {
    count = count * size(c.self(), axis);
  }
  return cast(count.var(c.builder()), DType::F32);
}

Var place_of_extreme(Call c, std::string_view type) {
  const Var x = as_numbers(c.self());
  const bool is_flat = !c.has("dim") || x.rank() == 0;
  const Var place = c.builder().op(type, {{"x", is_flat ? flatten(x) : x},
                                          {"axis", is_flat ? 0 : c.axis("dim")},
                                          {"keep_dims", is_flat || c.flag("keepdim")}});
  return is_flat ? reshape(place, Dims(c.flag("keepdim") ? x.rank() : 0, 1)) : place;
}

AtenOp extreme(std::string_view name, std::string_view of_two, std::string_view value,
               std::string_view place) {
  return {name, "self | self other | self dim keepdim", [=](Call c) -> Lowered {
            if (c.has("other")) {
              return binary(of_two, as_numbers(c.x()), as_numbers(c.value("other")));
            }
            const Var found = reduced(c, value, c.x());
            return c.has("dim") ? Vars{found, place_of_extreme(c, place)} : Vars{found};
          }};
}

/// Unlike other reductions, these take an empty list of axes to mean none.
AtenOp logical_reduction(std::string_view name, std::string_view type, double of_nothing) {
  return {name, "self | self dim keepdim", [=](Call c) {
            const Var truths = c.operand("self", DType::Bool);
            if (c.has("dim") && c.integers("dim").empty()) {
              return truths;
            }
            return greater(reduced(c, type, cast(truths, DType::F32), of_nothing), 0);
          }};
}

AtenOp spread(std::string_view names, bool takes_root) {
  return {names, "self dim correction keepdim | self unbiased", [=](Call c) {
            const Var x = c.x();
            const Ints axes = c.axes("dim");
            // ExecuTorch passes `unbiased` in the place of `correction`, which it equals.
            const double correction =
                c.has("unbiased") ? c.real("unbiased") : c.real("correction", 1);
            const Var count = count_over(c, axes);
            const Var centred = x - reduce("reduce_mean", x, axes);
            const Var variance = reduced(c, "reduce_mean", centred * centred) *
                                 (count / maximum(count - correction, 0));
            return Vars{takes_root ? sqrt(variance) : variance, reduced(c, "reduce_mean", x)};
          }};
}

Var norm(Call c, double order) {
  const Var x = c.x();
  if (std::isinf(order)) {
    return reduced(c, order > 0 ? "reduce_max" : "reduce_min", abs(x));
  }
  if (order == 0) {
    return reduced(c, "reduce_sum", cast(unequal(x, 0), x.dtype()), 0);
  }
  if (order == 2 && x.rank() > 0) {
    return reduced(c, "reduce_l2_norm", x, 0);
  }
  return power(reduced(c, "reduce_sum", power(abs(x), order), 0), 1 / order);
}

Lowered general_norm(Call c) {
  const bool is_of_matrix = c.has("dim") ? c.integers("dim").size() == 2 : c.x().rank() == 2;
  if (c.has("ord") && c.arg("ord").text != "fro") {
    require(!is_of_matrix, "of matrix norms, only the Frobenius norm is supported");
    return norm(c, c.real("ord"));
  }
  return norm(c, 2);
}

Lowered mean_without_nan(Call c) {
  return reduced(c, "reduce_sum", where(is_nan(c.x()), 0.0, c.x()), 0) /
         reduced(c, "reduce_sum", cast(!is_nan(c.x()), c.dtype()), 0);
}

Lowered log_sum_exp(Call c) {
  if (element_count(c.x().shape()) == 0) {
    return reduced(c, "reduce_sum", c.x(), -INFINITY);
  }
  return finished(c, safe_log_sum_exp(c.x(), c.axes("dim")), c.axes("dim"));
}

}  // namespace

Var finished(Call c, Var x, const Ints& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend() && !c.flag("keepdim"); ++axis) {
    x = squeeze(x, *axis);
  }
  return x;
}

Var argmax(Var x, int64_t axis) {
  return cast(
      x.builder().op("reduce_argmax", {{"x", as_numbers(x)}, {"axis", axis}, {"keep_dims", true}}),
      DType::I64);
}

Family reduction_ops() {
  constexpr std::string_view kPlain = "self dim keepdim";
  constexpr std::string_view kTyped = "self dtype | self dim keepdim dtype";
  return {
      {"amax", kPlain, [](Call c) { return reduced(c, "reduce_max", c.x()); }},
      {"amin", kPlain, [](Call c) { return reduced(c, "reduce_min", c.x()); }},
      {"aminmax", kPlain,
       [](Call c) {
         return Vars{reduced(c, "reduce_min", c.x()), reduced(c, "reduce_max", c.x())};
       }},
      {"argmax", kPlain, [](Call c) { return place_of_extreme(c, "reduce_argmax"); }},
      {"argmin", kPlain, [](Call c) { return place_of_extreme(c, "reduce_argmin"); }},
      {"count_nonzero", "self dim",
       [](Call c) { return reduced(c, "reduce_sum", c.operand("self", DType::Bool), 0); }},
      {"linalg_norm", "self ord dim keepdim dtype", general_norm},
      {"linalg_vector_norm", "self ord dim keepdim dtype",
       [](Call c) { return norm(c, c.real("ord", 2)); }},
      {"logsumexp special_logsumexp", kPlain, log_sum_exp},
      {"mean", kTyped, [](Call c) { return reduced(c, "reduce_mean", c.x()); }},
      {"nanmean", kTyped, mean_without_nan},
      {"nansum", kTyped,
       [](Call c) {
         return reduced(c, "reduce_sum", where(is_nan(as_numbers(c.x())), 0.0, as_numbers(c.x())),
                        0);
       }},
      {"norm", "self p dim keepdim", [](Call c) { return norm(c, c.real("p", 2)); }},
      {"prod", kTyped, [](Call c) { return reduced(c, "reduce_prod", c.x(), 1); }},
      {"sum", kTyped, [](Call c) { return reduced(c, "reduce_sum", c.x(), 0); }},
      {"trace", "self",
       [](Call c) {
         return reduce("reduce_sum", diagonal(as_numbers(c.x()), 0, 0, 1), {0}, false);
       }},
      extreme("max", "maximum", "reduce_max", "reduce_argmax"),
      extreme("min", "minimum", "reduce_min", "reduce_argmin"),
      logical_reduction("all", "reduce_min", 1),
      logical_reduction("any", "reduce_max", 0),
      spread("std std_mean", true),
      spread("var var_mean", false),
  };
}

}  // namespace aneroid::lower
