#include "runtime/twins/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/checks.h"
#include "ops/linear.h"
#include "runtime/kernels/attention.h"
#include "runtime/twins/matrices.h"

namespace aneroid::twins {
namespace {

/// Each is [batch..., rows, columns], with a row for each target or source.
struct Attention {
  Strided query;
  Strided key;
  Strided value;
  /// What is added to the scores.
  std::optional<Tensor> mask;
  float scale = 1;
  bool rounds = false;
};

void add_masks(std::vector<kernels::Head>& heads, const Tensor& mask, const Shape& batch) {
  const Shape shape = ops::joined(Shape(std::max(2 - mask.rank(), 0), 1), mask.shape());
  const Matrices terms = *find_matrices(Strided(mask.reshaped(shape)), batch);
  for (size_t i = 0; i < heads.size(); ++i) {
    heads[i].mask = {terms.starts[i], shape.end()[-2] == 1 ? 0 : terms.row_stride,
                     shape.back() == 1};
  }
}

Strided attend(ThreadPool& pool, const Attention& parts, const Shape& shape) {
  const size_t rank = shape.size();
  const Shape batch(shape.begin(), shape.end() - 2);
  const Matrices query = matrices_of(pool, parts.query, batch);
  const Matrices key = matrices_of(pool, parts.key, batch);
  const Matrices value = matrices_of(pool, parts.value, batch);
  // Models go on to join the heads of each target, so they are laid side by side at once.
  Order order = natural_order(rank);
  std::swap(order[rank - 2], order[rank > 2 ? rank - 3 : 0]);
  Strided y = Strided::allocate(shape, order);
  std::vector<kernels::Head> heads;
  heads.reserve(query.starts.size());
  for (int64_t i = 0; i < std::ssize(query.starts); ++i) {
    heads.push_back({query.starts[i],
                     key.starts[i],
                     value.starts[i],
                     {},
                     y.mutable_data() + offset_of(y.view, rank - 2, i)});
  }
  if (parts.mask) {
    add_masks(heads, *parts.mask, batch);
  }
  const Shape& keys = parts.key.shape;
  kernels::attention(
      pool,
      {shape[rank - 2], keys.end()[-2], keys.back(), shape.back(), query.row_stride, key.row_stride,
       value.row_stride, y.view.strides[rank - 2], parts.rounds, parts.scale},
      heads);
  return y;
}

std::optional<Tensor> mask_terms(const Inputs& inputs) {
  if (!inputs.call.has("attn_mask")) {
    return std::nullopt;
  }
  Tensor terms = inputs.dense("attn_mask");
  if (inputs.call.type("attn_mask").dtype == DType::Bool) {
    auto* values = terms.mutable_data<float>();
    std::transform(values, values + terms.count(), values, [](float keeps) {
      return keeps != 0 ? 0 : -std::numeric_limits<float>::infinity();
    });
  }
  return terms;
}

Twin attention(const Site& site) {
  const auto scale = static_cast<float>(1 / std::sqrt(site.call.shape("key").back()));
  return {[scale, rounds = site.rounds](const Inputs& inputs, const Chain&) {
    return attend(
        inputs.pool,
        {inputs("query"), inputs("key"), inputs("value"), mask_terms(inputs), scale, rounds},
        inputs.shape());
  }};
}

/// The factor by which a link multiplies every value, if that is all that it does.
std::optional<float> factor_of(const Link& link) {
  if (!link.operand || element_count(link.operand->shape) != 1) {
    return std::nullopt;
  }
  const float operand = *link.operand->data();
  switch (link.stage.operation) {
    case kernels::Operation::kMultiply:
      return operand;
    case kernels::Operation::kDivide:
      return 1 / operand;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Strided> attend_as_spelt(const Inputs& scoring, const Chain& chain,
                                       const Inputs& mixing) {
  const ops::Product first = ops::product_of(scoring.call);
  const ops::Product second = ops::product_of(mixing.call);
  const bool are_matrices = scoring.call.type("x").rank() > 1 &&
                            scoring.call.type("y").rank() > 1 && mixing.call.type("y").rank() > 1;
  std::span<const Link> links = chain;
  const std::optional<float> scale = links.empty() ? std::nullopt : factor_of(links[0]);
  links = links.subspan(scale ? 1 : 0);
  const bool has_mask = links.size() == 1 && links[0].stage.operation == kernels::Operation::kAdd;
  const auto rounds = [](const Link& link) { return link.stage.rounds; };
  if (!are_matrices || second.transpose_x || second.batch != first.batch ||
      (!links.empty() && !has_mask) || std::ranges::any_of(chain, rounds)) {
    return std::nullopt;
  }
  ThreadPool& pool = scoring.pool;
  return attend(
      pool,
      {as_matrices(pool, scoring("x"), first.x_batch, first.m, first.k, first.transpose_x),
       as_matrices(pool, scoring("y"), first.y_batch, first.n, first.k, !first.transpose_y),
       as_matrices(pool, mixing("y"), second.y_batch, second.k, second.n, second.transpose_y),
       has_mask ? std::optional(dense(pool, *links[0].operand)) : std::nullopt, scale.value_or(1)},
      mixing.shape());
}

std::vector<Maker> attention_twins() {
  return {{"scaled_dot_product_attention", attention}};
}

}  // namespace aneroid::twins
