// Matrix products, and attention.
#include <algorithm>
#include <limits>

#include "ops/checks.h"
#include "ops/linear.h"
#include "runtime/kernels/attention.h"
#include "runtime/twins/products.h"

namespace aneroid::twins {
namespace {

using ops::View;

/// The last two axes of a value, once for each item of a batch.
struct Matrices {
  Tensor base;
  std::vector<const float*> starts;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Nothing if either axis has no single stride.
std::optional<Matrices> find_matrices(const Strided& x, const Shape& batch) {
  const std::optional<std::vector<View>> axes = x.axes();
  if (!axes || axes->end()[-1].shape.size() > 1 || axes->end()[-2].shape.size() > 1) {
    return std::nullopt;
  }
  const View& rows = axes->end()[-2];
  const View& columns = axes->back();
  Matrices matrices{x.base,
                    {},
                    rows.shape.empty() ? x.shape.back() : rows.strides[0],
                    columns.shape.empty() ? 1 : columns.strides[0]};
  View outer;
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    const size_t back = batch.size() - axis + 2;
    const bool repeats = back > x.shape.size() || x.shape.end()[-back] == 1;
    const View own = repeats ? View{{batch[axis]}, {0}} : axes->end()[-back];
    outer.shape = ops::joined(outer.shape, own.shape);
    outer.strides = ops::joined(outer.strides, own.strides);
  }
  for (int64_t item = 0, items = element_count(batch); item < items; ++item) {
    matrices.starts.push_back(x.data() + offset_of(outer, outer.shape.size(), item));
  }
  return matrices;
}

/// The matrices of `x`, whose rows are runs. If `may_transpose`, their columns may be instead.
Matrices matrices_of(ThreadPool& pool, const Strided& x, const Shape& batch,
                     bool may_transpose = false) {
  std::optional<Matrices> found = find_matrices(x, batch);
  if (found && ((found->column_stride == 1 && found->row_stride > 0) ||
                (may_transpose && found->row_stride == 1 && found->column_stride > 0))) {
    return std::move(*found);
  }
  return *find_matrices(Strided(dense(pool, x)), batch);
}

/// `x` as [batch..., rows, columns], from a value that may have the last two the other way round.
Strided as_matrices(ThreadPool& pool, Strided x, const Shape& batch, int64_t rows, int64_t columns,
                    bool is_transposed) {
  x.shape = ops::joined(batch, is_transposed ? Shape{columns, rows} : Shape{rows, columns});
  if (!is_transposed) {
    return x;
  }
  Order order = natural_order(x.shape.size());
  std::swap(order.end()[-1], order.end()[-2]);
  return permuted(pool, std::move(x), order);
}

/// A product whose rows are those of `x`, and whose columns are the last axis of the result.
Twin by_rows(const Site& site, RowProduct multiply) {
  return {[multiply = std::move(multiply), rounds = site.rounds](const Inputs& inputs,
                                                                 const Chain& chain) {
            Output y(inputs.pool, inputs.shape(), natural_order(inputs.shape().size()), 1, rounds,
                     chain);
            multiply(inputs, inputs.dense("x"), y);
            return y.value();
          },
          true};
}

Twin linear(const Site& site) {
  if (!are_single(site.call, {"x", "bias"}) ||
      (!are_single(site.call, {"weight"}) && !site.call.is_known("weight"))) {
    return {};
  }
  return by_rows(site, row_product(site, "weight"));
}

/// With a constant matrix [k, n], which is read in its stored width.
Twin by_plain_constant(const Site& site, const kernels::Weights& b) {
  const int64_t m = element_count(site.shape()) / b.k;
  const kernels::PackedMatrix* packed =
      m > kernels::kFewRows ? site.weights.packed(*site.call.op.input("y"), false) : nullptr;
  return by_rows(site, [m, &b, packed](const Inputs& inputs, const Tensor& x, Output& y) {
    kernels::matmul(inputs.pool, {m, b.k, b.n, false, b.storage},
                    {floats(x), b.data, y.data(), nullptr, {y.stages()}, packed});
  });
}

Twin matmul(const Site& site) {
  if (!are_single(site.call, {"x", "y"})) {
    return {};
  }
  const ops::Product p = ops::product_of(site.call);
  const ValueId y_id = *site.call.op.input("y");
  if (site.call.is_known("y") && site.call.type("y").rank() == 2 && !p.transpose_x) {
    if (p.transpose_y) {
      return by_rows(site, row_product(site, "y"));
    }
    if (const kernels::Weights& b = *site.weights.matrix(y_id); bits_of(b.storage) >= 16) {
      return by_plain_constant(site, b);
    }
  }
  const size_t column_axes = site.call.type("y").rank() > 1 ? 1 : 0;
  return {
      [p, column_axes, fixed = site.weights.widened(y_id), rounds = site.rounds](
          const Inputs& inputs, const Chain& chain) {
        ThreadPool& pool = inputs.pool;
        const Strided right = fixed != nullptr ? Strided(*fixed) : inputs("y");
        const Matrices a = matrices_of(
            pool, as_matrices(pool, inputs("x"), p.x_batch, p.m, p.k, p.transpose_x), p.batch);
        const Matrices b = matrices_of(
            pool, as_matrices(pool, right, p.y_batch, p.k, p.n, p.transpose_y), p.batch, true);
        Output y(pool, inputs.shape(), natural_order(inputs.shape().size()), column_axes, rounds,
                 chain);
        std::vector<kernels::MatmulOperands> batch;
        batch.reserve(a.starts.size());
        for (int64_t i = 0; i < std::ssize(a.starts); ++i) {
          batch.push_back(
              {a.starts[i], b.starts[i], y.data() + i * p.m * p.n, nullptr, {y.stages(), i * p.m}});
        }
        const bool is_transposed = b.column_stride != 1 || b.row_stride <= 0;
        kernels::batched_matmul(pool,
                                {p.m, p.n, p.k, is_transposed, kernels::Storage::kFloat32,
                                 a.row_stride, is_transposed ? b.column_stride : b.row_stride},
                                batch);
        return y.value();
      },
      true};
}

/// What the mask adds to the scores, with at least two axes.
Strided mask_terms(const Inputs& inputs) {
  const Type& type = inputs.call.type("attn_mask");
  Tensor terms = inputs.dense("attn_mask");
  if (type.dtype == DType::Bool) {
    auto* values = terms.mutable_data<float>();
    std::transform(values, values + terms.count(), values, [](float keeps) {
      return keeps != 0 ? 0 : -std::numeric_limits<float>::infinity();
    });
  }
  return Strided(terms.reshaped(ops::joined(Shape(std::max(2 - type.rank(), 0), 1), type.shape)));
}

Strided attend(const Inputs& inputs, bool rounds) {
  const Shape& shape = inputs.shape();
  const size_t rank = shape.size();
  const Shape batch(shape.begin(), shape.end() - 2);
  const Matrices query = matrices_of(inputs.pool, inputs("query"), batch);
  const Matrices key = matrices_of(inputs.pool, inputs("key"), batch);
  const Matrices value = matrices_of(inputs.pool, inputs("value"), batch);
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
  std::optional<Strided> mask;
  if (inputs.call.has("attn_mask")) {
    mask = mask_terms(inputs);
    const Matrices terms = *find_matrices(*mask, batch);
    for (size_t i = 0; i < heads.size(); ++i) {
      heads[i].mask = {terms.starts[i], mask->shape.end()[-2] == 1 ? 0 : terms.row_stride,
                       mask->shape.back() == 1};
    }
  }
  const Shape& keys = inputs.call.shape("key");
  kernels::attention(inputs.pool,
                     {shape[rank - 2], keys[rank - 2], keys.back(), shape.back(), query.row_stride,
                      key.row_stride, value.row_stride, y.view.strides[rank - 2], rounds},
                     heads);
  return y;
}

Twin attention(const Site& site) {
  return {[rounds = site.rounds](const Inputs& inputs, const Chain&) {
    return attend(inputs, rounds);
  }};
}

}  // namespace

RowProduct row_product(const Site& site, std::string_view parameter) {
  const ValueId id = *site.call.op.input(parameter);
  const int64_t n = site.call.shape(parameter)[0];
  const int64_t m = element_count(site.shape()) / n;
  const kernels::Weights* fixed = site.weights.matrix(id);
  const kernels::PackedMatrix* packed =
      m > kernels::kFewRows ? site.weights.packed(id, true) : nullptr;
  return [=](const Inputs& inputs, const Tensor& x, Output& y) {
    const Tensor bias = inputs.dense("bias");
    const Tensor varying = fixed != nullptr ? Tensor() : inputs.dense(parameter);
    kernels::linear(inputs.pool, m,
                    fixed != nullptr ? *fixed
                                     : kernels::Weights{floats(varying), kernels::Storage::kFloat32,
                                                        n, varying.count() / n},
                    {floats(x), nullptr, y.data(), floats(bias), {y.stages()}, packed});
  };
}

std::vector<Maker> product_twins() {
  return {{"linear", linear}, {"matmul", matmul}, {"scaled_dot_product_attention", attention}};
}

}  // namespace aneroid::twins
