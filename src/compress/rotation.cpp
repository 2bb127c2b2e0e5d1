#include "compress/rotation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "compress/loops.h"
#include "compress/matrix.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "runtime/kernels/matmul.h"
#include "support/small_floats.h"

namespace aneroid::compress {
namespace {

/// Multiplies each row of `block` by `factors`, and then each run of it by `matrix`.
void mix(const RowBlock& block, const std::vector<float>& factors, const Tensor& matrix,
         float* out) {
  std::vector<float> scaled(block.count * block.columns);
  for (int64_t i = 0; i < block.count; ++i) {
    multiply(block.row(i), factors.data(), scaled.data() + i * block.columns);
  }
  const int64_t width = matrix.shape()[0];
  ThreadPool alone(1);
  kernels::matmul(alone, {.m = std::ssize(scaled) / width, .n = width, .k = width},
                  {scaled.data(), matrix.data<float>(), out});
}

Var mixed(Var x, Var matrix) {
  const int64_t width = matrix.shape()[0];
  const Var runs = expr::reshape(x, {-1, x.shape().back() / width, width});
  const Var bias = x.builder().constant(Tensor::zeros(x.dtype(), {width}));
  return expr::reshape(x.builder().op("linear", {{"x", runs}, {"weight", matrix}, {"bias", bias}}),
                       expr::dims(x.shape()));
}

}  // namespace

int64_t Rotation::width_for(int64_t columns) {
  // Powers of 4, whose entries fp16 holds exactly.
  return columns % 64 == 0 ? 64 : (columns % 16 == 0 ? 16 : 0);
}

Tensor Rotation::hadamard(int64_t width) {
  std::vector<double> entries(width * width);
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    const bool is_odd = std::popcount(static_cast<uint64_t>(i / width & i % width)) % 2 != 0;
    entries[i] = (is_odd ? -1 : 1) / std::sqrt(static_cast<double>(width));
  }
  return Tensor::from_reals(DType::F32, {width, width}, entries);
}

Rotation::Rotation(std::span<const float> input_energy, std::span<const float> weight_energy)
    : factors_(input_energy.size()) {
  for (size_t i = 0; i < factors_.size(); ++i) {
    // This leaves the input and the weights equally uneven.
    factors_[i] = std::pow(weight_energy[i] / input_energy[i], 0.25F);
  }
  const float middle = positive_median(factors_);
  std::mt19937 random(factors_.size());
  for (float& factor : factors_) {
    // The bounds keep both sides well inside fp16's range.
    const float size = half_to_float(float_to_half(std::clamp(factor / middle, 0x1p-6F, 4.0F)));
    factor = random() % 2 == 0 ? size : -size;
  }
}

Tensor Rotation::of_weight(const Tensor& weight) const {
  std::vector<float> inverses(factors_.size());
  std::ranges::transform(factors_, inverses.begin(), [](float factor) { return 1 / factor; });
  const int64_t columns = std::ssize(factors_);
  const auto produce = [=, matrix = hadamard(width_for(columns))](int64_t first, int64_t count) {
    const RowBlock block(weight, first / columns, (first + count + columns - 1) / columns);
    Tensor rows = Tensor::allocate(DType::F32, {block.count * columns});
    mix(block, inverses, matrix, rows.mutable_data<float>());
    return rows.elements(first % columns, count).bytes();
  };
  return Tensor::streamed(DType::F32, weight.shape(), produce);
}

Tensor Rotation::of_covariance(ThreadPool& pool, const Tensor& covariance) const {
  const int64_t columns = std::ssize(factors_);
  const Tensor matrix = hadamard(width_for(columns));
  Tensor result = Tensor::allocate(DType::F32, covariance.shape());
  float* out = result.mutable_data<float>();
  for_each_block(pool, covariance, [&](const RowBlock& block) {
    std::vector<float> rows(block.count * columns);
    mix(block, factors_, matrix, rows.data());
    transpose({rows.data(), columns}, block.count, columns, {out + block.first, columns});
  });
  for_each_block(pool, result, [&](const RowBlock& block) {
    mix(block, factors_, matrix, out + block.first * columns);
  });
  return result;
}

Var Rotation::factors_for(Var x) const {
  return x.builder().constant(
      Tensor::from_reals(x.dtype(), {std::ssize(factors_)}, {factors_.begin(), factors_.end()}));
}

Var Rotation::of_input(Var x, Var matrix) const {
  return mixed(expr::binary("mul", x, factors_for(x)), matrix);
}

Var Rotation::restored(Var rows, Var matrix) const {
  return expr::binary("mul", mixed(rows, matrix), factors_for(rows));
}

}  // namespace aneroid::compress
