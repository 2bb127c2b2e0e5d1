// The products in a mixture of experts.

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Multiplies each run of rows by its own expert. `ends` says where the runs end.
///
/// Every expert gets every row, and a mask picks. That is more arithmetic, but has fixed shapes and
/// no gather, and so stays on the Neural Engine, which has to read all the weights either way.
Var grouped_products(Var rows, Var experts, Var ends) {
  require(rows.rank() == 2 && experts.rank() == 3 && ends.rank() == 1,
          "it takes a matrix of rows, a weight for each expert, and offsets");
  const Dim count = size(experts, 0);
  const Dim width = size(experts, 2);
  const Var owners =
      count_along(at_most(ends, unsqueeze(arange(rows.builder(), size(rows, 0)), 1)), 1, true);
  const Var is_owner = unsqueeze(equal(owners, arange(rows.builder(), count)), 2);
  const Var all = linear(rows, flatten(swap_axes(experts, 1, 2), 0, 1), std::nullopt);
  // Not a product with the mask, since another expert may overflow on a row that is not its own.
  return reduce("reduce_sum", where(is_owner, reshape(all, {size(rows, 0), count, width}), 0.0),
                {1}, false);
}

}  // namespace

Family expert_ops() {
  return {
      {"_grouped_mm", "self mat2 offs out_dtype",
       [](Call c) {
         return c.has("offs") ? grouped_products(c.x(), c.value("mat2"), c.tensor("offs"))
                              : matmul(c.x(), c.value("mat2"));
       }},
      {"transformers::grouped_mm_fallback", "input weight offs",
       [](Call c) { return grouped_products(c.x(), c.value("weight"), c.tensor("offs")); }},
  };
}

}  // namespace aneroid::lower
