// Attention is spelled out as products and a softmax, since MIL's fused op needs iOS 18 and is
// reported to be wrong on the Neural Engine (rule fused-attention).
#include <algorithm>
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Multiplies each head of `x` by the head of `shared` that its group uses. The heads of a group
/// are stacked as rows, so that nothing is repeated and the rank stays as it is.
Var grouped_product(Var x, Var shared, bool transposes) {
  if (x.rank() < 3 || shared.rank() < 3 ||
      size(x, -3).or_unknown() <= size(shared, -3).or_unknown() ||
      size(shared, -3).or_unknown() <= 1) {
    return matmul(x, shared, transposes);
  }
  const Dim groups = size(shared, -3);
  const Var stacked = reshape(x, joined(part(sizes(x), 0, x.rank() - 3),
                                        {groups, size(x, -3) / groups * size(x, -2), size(x, -1)}));
  const Var result = matmul(stacked, shared, transposes);
  return reshape(result, joined(part(sizes(result), 0, result.rank() - 3),
                                {size(x, -3), size(x, -2), size(result, -1)}));
}

Var additive(Var allowed) {
  Builder& builder = allowed.builder();
  return where(allowed, builder.number(DType::F32, 0), -INFINITY);
}

/// PyTorch gives zeros for a query that may attend to nothing.
Var without_masked_rows(Var result, Var mask) {
  const Var is_open = greater(reduce("reduce_max", with_rank(mask, 1), {-1}), -INFINITY);
  const std::optional<Tensor> known = is_open.constant();
  return known && std::ranges::count(known->to_ints(), 0) == 0 ? result
                                                               : where(is_open, result, 0.0);
}

Var attend(Call c, Var query, Var key, Var value) {
  require(c.real("dropout_p", 0) == 0, "it has dropout; call eval() before exporting");
  const Var scale = c.has("scale") ? c.value("scale") : rsqrt(real(query, size(query, -1)));
  // Scaling first keeps the scores within fp16.
  Var scores = grouped_product(query * scale, key, true);
  if (c.flag("is_causal")) {
    scores = scores + additive(at_most(arange(c.builder(), size(key, -2)),
                                       unsqueeze(arange(c.builder(), size(query, -2)), 1)));
  }
  if (!c.has("attn_mask")) {
    return grouped_product(softmax(scores, -1), value, false);
  }
  const Var mask = c.arg("attn_mask").dtype == DType::Bool ? additive(c.stored("attn_mask"))
                                                           : c.value("attn_mask");
  return without_masked_rows(grouped_product(softmax(scores + mask, -1), value, false), mask);
}

}  // namespace

Family attention_ops() {
  return {
      {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
       "query key value attn_mask dropout_p is_causal scale enable_gqa",
       [](Call c) { return attend(c, c.x(), c.value("key"), c.value("value")); }},
      {"coreml::sdpa", "q k v attn_mask",
       [](Call c) { return attend(c, c.x(), c.value("k"), c.value("v")); }},
  };
}

}  // namespace aneroid::lower
