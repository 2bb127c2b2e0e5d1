// Ops that count values, or look them up among others.
#include <cmath>

#include "lower/aten/advanced_index.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Sums `amounts` by the bin that each belongs to. A bin of `count` or more is left out.
Var totals_by_bin(Var bins, Var amounts, const Dim& count) {
  const Var blank = full(bins.builder(), {count + 1}, amounts.dtype(), 0);
  return narrow(
      scatter_flat(blank, minimum(bins, whole(bins, count)), expand(amounts, sizes(bins)), "add"),
      0, 0, count);
}

Lowered histogram(Call c) {
  const Var x = flatten(c.operand("self", DType::F32));
  const int64_t count = c.per_axis("bins", 1, 1, {100})[0];
  Var low = like(x, c.real("min", 0));
  Var high = like(x, c.real("max", 0));
  if (c.real("min", 0) == c.real("max", 0) && !size(x, 0).is(0)) {
    low = reduce("reduce_min", x, {0});
    high = reduce("reduce_max", x, {0});
  }
  const Var margin = cast(equal(low, high), DType::F32);
  low = low - margin;
  high = high + margin;
  const auto last = static_cast<double>(count - 1);
  const Var bins = minimum(floor((x - low) * static_cast<double>(count) / (high - low)), last);
  const Var counted = where(at_least(x, low) & at_most(x, high), bins, last + 1);
  return totals_by_bin(cast(counted, DType::I64), c.builder().integer(1), count);
}

Lowered count_bins(Call c) {
  const Var bins = c.self();
  const Var least = unsqueeze(c.dim("minlength", 0).var(c.builder()), 0);
  const Dim count(reduce("reduce_max", concat({bins + 1, least}, 0), {0}));
  return totals_by_bin(bins, c.value("weights", 1), count);
}

Lowered is_among(Call c) {
  const std::string_view elements = c.has("element") ? "element" : "elements";
  const std::string_view tests = c.has("test_element") ? "test_element" : "test_elements";
  const DType dtype = is_float(c.common_dtype(elements, tests)) ? DType::F32 : DType::I64;
  const Var x = c.operand(elements, dtype);
  const Var others = flatten(c.operand(tests, dtype));
  const Var count = size(others, 0).is(0) ? full(c.builder(), sizes(x), DType::I64, 0)
                                          : count_along(equal(unsqueeze(x, -1), others), -1);
  return c.flag("invert") ? equal(count, 0) : greater(count, 0);
}

/// The first of each run of equal values, the run that each value is in, and the runs' lengths.
Vars runs_in(Var line) {
  const Var changes =
      cast(unequal(slice(line, 0, 1, INT64_MAX), slice(line, 0, 0, -1)), DType::I64);
  const Var starts = pad(changes, 0, 1, 0, 1);
  const Var firsts = gather(line, 0, nonzero_by_axis(starts)[0]);
  const Var runs = running_sum(starts, 0) - 1;
  return {firsts, runs, totals_by_bin(runs, like(runs, 1), size(firsts, 0))};
}

Vars distinct_values(Call c, bool sorts) {
  require(!c.has("dim"), "`dim` is not supported");
  const Var line = flatten(as_numbers(c.self()));
  require(!size(line, 0).is(0), "it takes no empty tensor");
  const Vars order = top(line, size(line, 0), 0, true);
  Vars found = runs_in(sorts ? order[0] : line);
  const Var none = full(c.builder(), {0}, DType::I64, 0);
  found[1] = sorts ? scatter_flat(found[1], cast(order[1], DType::I64), found[1]) : found[1];
  found[1] = c.flag("return_inverse") ? reshape(found[1], sizes(c.self())) : none;
  found[2] = c.flag("return_counts") ? found[2] : none;
  return found;
}

/// The least of the most frequent values, and the last place that has it.
Lowered most_frequent(Call c) {
  const int axis = c.axis("dim", -1);
  const Var x = with_rank(as_numbers(c.self()), 1);
  const Var ordered = top(x, size(x, axis), axis, true)[0];
  const Var counts =
      count_along(equal(unsqueeze(ordered, axis), unsqueeze(ordered, axis + 1)), axis);
  const Var value = gather_along(ordered, axis, argmax(counts, axis));
  const Var steps = along(arange(c.builder(), size(x, axis)), axis, x.rank());
  Vars found = {value, reduce("reduce_max", cast(equal(x, value), DType::I64) * steps, {axis})};
  for (Var& one : found) {
    one = c.self().rank() == 0 ? reshape(one, {}) : finished(c, one, {axis});
  }
  return found;
}

}  // namespace

Family counting_ops() {
  return {
      {"bincount", "self weights minlength", count_bins},
      in_fp32({"histc", "self bins min max", histogram}),
      {"isin", "elements element test_elements test_element assume_unique invert", is_among},
      {"mode", "self dim keepdim", most_frequent},
      {"_unique _unique2", "self sorted return_inverse return_counts",
       [](Call c) { return distinct_values(c, true); }},
      {"unique_consecutive", "self return_inverse return_counts dim",
       [](Call c) { return distinct_values(c, false); }},
  };
}

}  // namespace aneroid::lower
