// Matrix products and convolutions.
#include <numeric>

#include "ops/array.h"
#include "ops/convolution.h"
#include "ops/linear.h"
#include "ops/view.h"
#include "runtime/kernels/conv.h"
#include "runtime/storage.h"
#include "runtime/twins/weights.h"

namespace aneroid::twins {
namespace {

bool has_single_bias(const OpCall& call) {
  return !call.has("bias") || is_single(call, "bias");
}

Twin product_with_rows(const Site& site, std::string_view parameter) {
  return [&pool = site.pool, rounds = site.rounds, parameter,
          fixed = constant_weights(site, parameter)](const OpCall& call) {
    const std::optional<HeldWeights> varying =
        fixed ? std::nullopt : std::optional(dense_weights(call.tensor(parameter)));
    const kernels::Weights& weights = (fixed ? fixed : varying)->weights;
    Tensor y = Tensor::allocate(DType::F32, call.results[0].shape);
    kernels::linear(pool, floats(call, "x"), y.count() / weights.n, weights, floats(call, "bias"),
                    y.mutable_data<float>());
    return stored(std::move(y), DType::F16, rounds);
  };
}

/// Which matrix of an operand each product of the batch reads.
std::vector<int64_t> batch_places(const Shape& own, const Shape& batch) {
  const ops::View view = ops::View::broadcast(own, batch);
  std::vector<int64_t> places;
  std::vector<int64_t> index(batch.size());
  do {
    places.push_back(
        std::inner_product(index.begin(), index.end(), view.strides.begin(), int64_t{0}));
  } while (ops::advance(index, batch));
  return places;
}

}  // namespace

Twin linear(const Site& site) {
  return is_single(site.call, "x") && has_single_bias(site.call) ? product_with_rows(site, "weight")
                                                                 : nullptr;
}

Twin matmul(const Site& site) {
  if (!is_single(site.call, "x") || !is_single(site.call, "y")) {
    return nullptr;
  }
  const ops::Product p = ops::product_of(site.call);
  if (p.y_batch.empty() && p.transpose_y && !p.transpose_x) {
    return product_with_rows(site, "y");
  }
  const ValueId y_id = *site.call.op.input("y");
  const std::optional<Bytes> fixed =
      site.constants.holds(y_id) ? std::optional(site.call.tensor("y").bytes()) : std::nullopt;
  const bool is_half = site.call.tensor("y").dtype() == DType::F16;
  const kernels::MatmulShape shape{
      p.m,           p.n,
      p.k,           p.transpose_x,
      p.transpose_y, is_half ? kernels::Storage::kFloat16 : kernels::Storage::kFloat32};
  return [&pool = site.pool, rounds = site.rounds, shape, fixed,
          y_size = p.k * p.n * (is_half ? 2 : 4), x_places = batch_places(p.x_batch, p.batch),
          y_places = batch_places(p.y_batch, p.batch)](const OpCall& call) {
    const float* x = floats(call, "x");
    const Bytes y = fixed ? *fixed : call.tensor("y").bytes();
    Tensor z = Tensor::allocate(DType::F32, call.results[0].shape);
    std::vector<kernels::MatmulOperands> batch;
    for (size_t i = 0; i < x_places.size(); ++i) {
      batch.push_back({x + x_places[i] * shape.m * shape.k, y.data() + y_places[i] * y_size,
                       z.mutable_data<float>() + i * shape.m * shape.n});
    }
    kernels::batched_matmul(pool, shape, batch);
    return stored(std::move(z), DType::F16, rounds);
  };
}

Twin conv(const Site& site) {
  const OpCall& settled = site.call;
  if (!is_single(settled, "x") || !is_single(settled, "weight") || !has_single_bias(settled)) {
    return nullptr;
  }
  kernels::ConvShape shape{settled.shape("x")[0], settled.shape("x")[1], settled.shape("weight")[0],
                           settled.integer("groups", 1)};
  const std::vector<ops::Window> windows = ops::windows_of(settled);
  auto* axis = shape.axes.end() - windows.size();
  for (const ops::Window& w : windows) {
    *axis++ = {w.input, w.kernel, w.stride, w.dilation, w.pad_before, w.pad_after};
  }
  const ValueId weight = *settled.op.input("weight");
  const float* fixed =
      site.constants.holds(weight) ? site.constants.widened(weight).data<float>() : nullptr;
  return [&pool = site.pool, rounds = site.rounds, shape, fixed](const OpCall& call) {
    Tensor y = Tensor::allocate(DType::F32, call.results[0].shape);
    kernels::conv(pool, shape, floats(call, "x"), fixed != nullptr ? fixed : floats(call, "weight"),
                  floats(call, "bias"), y.mutable_data<float>());
    return stored(std::move(y), DType::F16, rounds);
  };
}

}  // namespace aneroid::twins
