#include "ir/core_ml_facts.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Where each element of a padded axis comes from. `places` count from the first of the old ones.
Var copied_places(Var places, const Dim& length, std::string_view mode) {
  const Var last = whole(places, length - 1);
  if (mode == "circular") {
    return mod(places, whole(places, length));
  }
  return mode == "reflect" ? last - abs(last - abs(places)) : minimum(maximum(places, 0), last);
}

Var padded_as_called(Call c, std::string_view parameter, std::string_view mode) {
  const Dims amounts = c.dim_list(parameter);
  Var x = c.x();
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * int64_t{x.rank()},
          "`{}` has {} values", parameter, amounts.size());
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = x.rank() - 1 - static_cast<int>(i / 2);
    x = padded(x, axis, amounts[i], amounts[i + 1], mode, c.real("value", 0));
  }
  return x;
}

AtenOp padding_by(std::string_view names, std::string_view mode) {
  return {names, "self padding", [mode](Call c) { return padded_as_called(c, "padding", mode); },
          Aliasing::Moves};
}

}  // namespace

Var padded(Var x, int axis, const Dim& before, const Dim& after, std::string_view mode,
           double value) {
  if (before.is_known() && after.is_known()) {
    return mode == "constant" ? pad(x, axis, before.known(), after.known(), value)
                              : pad_with_copies(x, axis, before.known(), after.known(), mode);
  }
  const Dim length = size(x, axis);
  const Dim total = length + before + after;
  if (mode == "constant" && is_float(x.dtype()) && x.rank() <= kMaxCoreMlRank) {
    // Amounts that vary must be given for every axis.
    Dims amounts(2 * static_cast<size_t>(x.rank()), 0);
    const auto first = 2 * static_cast<size_t>(axis_in(axis, x.rank()));
    amounts[first] = most_of(before, 0);
    amounts[first + 1] = most_of(after, 0);
    const Var grown = x.builder().op("pad", {{"x", x},
                                             {"pad", vector_of(x.builder(), amounts)},
                                             {"mode", "constant"},
                                             {"constant_val", like(x, value)}});
    return narrow(grown, axis, amounts[first] - before, total);
  }
  const Var places = arange(x.builder(), total) - whole(x, before);
  const Var sources = copied_places(places, length, mode);
  const Var copies = gather(x, axis, sources);
  return mode == "constant" ? where(along(equal(places, sources), axis, x.rank()), copies, value)
                            : copies;
}

Family padding_ops() {
  return {
      {"constant_pad_nd", "self pad value",
       [](Call c) { return padded_as_called(c, "pad", "constant"); }, Aliasing::Moves},
      {"pad", "self pad mode value",
       [](Call c) { return padded_as_called(c, "pad", c.text("mode", "constant")); },
       Aliasing::Moves},
      padding_by("reflection_pad1d reflection_pad2d reflection_pad3d", "reflect"),
      padding_by("replication_pad1d replication_pad2d replication_pad3d", "replicate"),
  };
}

}  // namespace aneroid::lower
