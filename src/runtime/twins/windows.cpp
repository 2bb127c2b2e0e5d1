// Convolutions and pooling, which read and write images with their channels last.
#include <algorithm>

#include "ops/convolution.h"
#include "runtime/twins/products.h"

namespace aneroid::twins {
namespace {

kernels::Axes window_axes(const OpCall& call) {
  const std::vector<ops::Window> windows = ops::windows_of(call);
  kernels::Axes axes;
  std::ranges::transform(windows, axes.end() - windows.size(), [](const ops::Window& w) {
    return kernels::Axis{w.input,      w.kernel,    w.stride, w.dilation,
                         w.pad_before, w.pad_after, w.output};
  });
  return axes;
}

/// The twin of an op that `work` computes, with the channels last on both sides.
Twin on_images(const Site& site, RowProduct work) {
  Order order = natural_order(site.shape().size());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return {[work = std::move(work), order, rounds = site.rounds](const Inputs& inputs,
                                                                const Chain& chain) {
            const Tensor x = dense(inputs.pool, permuted(inputs.pool, inputs("x"), order));
            Output y(inputs.pool, inputs.shape(), order, 1, rounds, chain);
            work(inputs, x, y);
            return y.value();
          },
          true};
}

bool is_pointwise(const kernels::Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
}

Twin conv(const Site& site) {
  const OpCall& call = site.call;
  if (!are_single(call, {"x", "weight", "bias"})) {
    return {};
  }
  const kernels::ConvShape shape{site.shape()[0],   call.shape("x")[1],
                                 site.shape()[1],   call.integer("groups", 1),
                                 window_axes(call), call.op.type == "conv_transpose"};
  if (shape.groups == 1 && !shape.is_transposed && std::ranges::all_of(shape.axes, is_pointwise)) {
    return on_images(site, row_product(site, "weight"));
  }
  const kernels::Convolution* fixed = site.weights.convolution(*call.op.input("weight"), shape);
  return on_images(site, [shape, fixed](const Inputs& inputs, const Tensor& x, Output& y) {
    std::optional<kernels::Convolution> varying;
    if (fixed == nullptr) {
      varying.emplace(inputs.pool, shape, floats(inputs.dense("weight")));
    }
    (varying ? *varying : *fixed)
        .run(inputs.pool, shape, floats(x), floats(inputs.dense("bias")), y.stages(), y.data());
  });
}

Twin pool(const Site& site) {
  using enum kernels::Blend;
  const kernels::Blend mean =
      site.call.flag("exclude_padding_from_average") ? kMean : kMeanWithPadding;
  const kernels::Window window{site.shape()[0], site.shape()[1], window_axes(site.call),
                               site.call.op.type == "max_pool" ? kLargest : mean};
  return on_images(site, [window](const Inputs& inputs, const Tensor& x, Output& y) {
    kernels::slide(inputs.pool, window, floats(x), y.stages(), y.data());
  });
}

}  // namespace

std::vector<Maker> window_twins() {
  return {{"avg_pool", pool}, {"conv", conv}, {"conv_transpose", conv}, {"max_pool", pool}};
}

}  // namespace aneroid::twins
