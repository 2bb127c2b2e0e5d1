// Matrix products.
#include <algorithm>

#include "ops/checks.h"
#include "ops/linear.h"
#include "runtime/twins/matrices.h"
#include "runtime/twins/products.h"

namespace aneroid::twins {
namespace {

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
  return {{"linear", linear}, {"matmul", matmul}};
}

}  // namespace aneroid::twins
