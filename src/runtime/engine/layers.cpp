// Each kind of layer as rows for the fixed-point product.
#include <algorithm>
#include <cmath>

#include "ops/convolution.h"
#include "ops/linear.h"
#include "ops/view.h"
#include "runtime/engine/engine.h"
#include "runtime/kernels/fixed_point.h"
#include "support/half_arrays.h"

namespace aneroid::engine {
namespace {

using kernels::FixedPointProduct;
using kernels::RowSource;
using twins::Inputs;

/// Two int8 codes that are each scaled by this multiply to whole units, and overflow at 2^31.
constexpr float kCodeUnit = 0x1p-8F;

/// `count` rows of `k` values, where value l of row i is at `start[i * step + l * stride]`.
RowSource strided_rows(const float* start, int64_t count, int64_t k, int64_t step, int64_t stride) {
  return {count, [=](int64_t row, float* out) {
            for (int64_t l = 0; l < k; ++l) {
              out[l] = start[row * step + l * stride];
            }
          }};
}

/// The arguments of a layer with a `weight` [outputs, ...], as fp16 values or as int8 codes.
class LayerArguments {
 public:
  LayerArguments(const Inputs& inputs, const kernels::Weights* fixed, std::optional<float> scale)
      : x_(inputs.dense("x")), bias_(inputs.dense("bias")) {
    if (fixed != nullptr) {
      weights_ = *fixed;
    } else {
      varying_ = inputs.dense("weight");
      const int64_t n = varying_.shape()[0];
      weights_ = {varying_.data<float>(), kernels::Storage::kFloat32, n, varying_.count() / n};
    }
    if (scale) {
      use_codes(*scale);
    }
  }

  const float* x() const { return x_.data<float>(); }
  const kernels::Weights& weights() const { return weights_; }

  /// A product with `count` outputs from `first` on. It lacks `a` and its target.
  FixedPointProduct product(int64_t first, int64_t count) const {
    const auto fill = [this, first](int64_t row, float* out) {
      kernels::decode(weights_, first + row, 0, weights_.k, out);
      if (weights_.storage != kernels::Storage::kFloat16) {
        round_to_halves(out, weights_.k);
      }
    };
    return {.k = weights_.k,
            .b = {count, fill},
            .bias = bias_.count() > 0 ? bias_.data<float>() + first : nullptr,
            .factors = factors_.empty() ? nullptr : &factors_[first]};
  }

 private:
  void use_codes(float scale) {
    x_ = x_.clone();
    for (float& value : std::span(x_.mutable_data<float>(), x_.count())) {
      value = std::round(value / scale) * kCodeUnit;
    }
    for (int64_t row = 0; row < weights_.n; ++row) {
      float own = 1;
      if (weights_.scales != nullptr) {
        kernels::decode({weights_.scales, weights_.scale_storage, weights_.n / weights_.block_n, 1},
                        row / weights_.block_n, 0, 1, &own);
      }
      factors_.push_back(0x1p16 * scale * own);
    }
    weights_.scales = &kCodeUnit;
    weights_.scale_storage = kernels::Storage::kFloat32;
    weights_.block_n = weights_.n;
    weights_.block_k = weights_.k;
  }

  Tensor x_;
  Tensor bias_;
  Tensor varying_;
  kernels::Weights weights_;
  std::vector<double> factors_;
};

void engine_linear(const Inputs& inputs, const LayerArguments& layer, Tensor& y) {
  const int64_t n = layer.weights().n;
  FixedPointProduct product = layer.product(0, n);
  product.a = strided_rows(layer.x(), y.count() / n, product.k, product.k, 1);
  product.c = y.mutable_data<float>();
  product.row_stride = n;
  kernels::multiply_in_fixed_point(inputs.pool, product);
}

/// For each position of the output and each tap, the element of a channel that it meets, or -1.
std::vector<int64_t> elements_met(const std::vector<ops::Window>& windows, bool is_transposed) {
  std::vector<int64_t> met = {0};
  int64_t taps = 1;
  for (const ops::Window& w : windows) {
    const auto element = [&](int64_t position, int64_t tap) -> int64_t {
      const int64_t spread = position + w.pad_before - tap * w.dilation;
      const int64_t at =
          is_transposed ? spread / w.stride : position * w.stride + tap * w.dilation - w.pad_before;
      return at < 0 || at >= w.input || (is_transposed && spread % w.stride != 0) ? -1 : at;
    };
    std::vector<int64_t> longer;
    longer.reserve(met.size() * w.output * w.kernel);
    for (size_t start = 0; start < met.size(); start += taps) {
      for (int64_t position = 0; position < w.output; ++position) {
        for (const int64_t outer : std::span(met).subspan(start, taps)) {
          for (int64_t tap = 0; tap < w.kernel; ++tap) {
            const int64_t at = element(position, tap);
            longer.push_back(outer < 0 || at < 0 ? -1 : outer * w.input + at);
          }
        }
      }
    }
    met = std::move(longer);
    taps *= w.kernel;
  }
  return met;
}

/// The rows of one group of a transposed convolution, whose weight is [inputs, outputs, taps].
RowSource transposed_rows(const kernels::Weights& weights, int64_t first_input, int64_t inputs,
                          int64_t taps) {
  return {weights.k / taps, [=](int64_t row, float* out) {
            for (int64_t channel = 0; channel < inputs; ++channel) {
              kernels::decode(weights, first_input + channel, row * taps, taps,
                              out + channel * taps);
            }
            round_to_halves(out, inputs * taps);
          }};
}

void engine_conv(const Inputs& inputs, const LayerArguments& layer, Tensor& y) {
  const bool is_transposed = inputs.call.op.type == "conv_transpose";
  const Shape& shape = inputs.call.shape("x");
  const int64_t groups = inputs.call.integer("groups", 1);
  const int64_t channels = shape[1] / groups;
  const int64_t outputs = y.shape()[1] / groups;
  const int64_t plane = element_count(shape) / (shape[0] * shape[1]);
  const int64_t positions = y.count() / (shape[0] * y.shape()[1]);
  const std::vector<int64_t> met = elements_met(ops::windows_of(inputs.call), is_transposed);
  const int64_t taps = std::ssize(met) / positions;
  auto* results = y.mutable_data<float>();
  const auto convolve = [&](int64_t image) {
    const int64_t group = image % groups;
    const float* x = layer.x() + image * channels * plane;
    FixedPointProduct product = layer.product(group * outputs, outputs);
    if (is_transposed) {
      product.k = channels * taps;
      product.b = transposed_rows(layer.weights(), group * channels, channels, taps);
    }
    product.a = {positions, [&](int64_t position, float* out) {
                   for (int64_t tap = 0; tap < taps; ++tap) {
                     const int64_t at = met[position * taps + tap];
                     for (int64_t channel = 0; channel < channels; ++channel) {
                       out[channel * taps + tap] = at < 0 ? 0 : x[channel * plane + at];
                     }
                   }
                 }};
    product.c = results + image * outputs * positions;
    product.row_stride = 1;
    product.column_stride = positions;
    kernels::multiply_in_fixed_point(inputs.pool, product);
  };
  // A loop inside another gets one thread, so a lone image must not be a loop of its own.
  if (shape[0] * groups == 1) {
    return convolve(0);
  }
  inputs.pool.parallel_for(shape[0] * groups, convolve);
}

void engine_matmul(const Inputs& inputs, Tensor& y) {
  const ops::Product p = ops::product_of(inputs.call);
  const auto matrices = [&](std::string_view name, Shape batch, int64_t size) {
    Shape whole = p.batch;
    batch.push_back(size);
    whole.push_back(size);
    return ops::broadcast_to(inputs.dense(name).reshaped(batch), whole);
  };
  const Tensor left = matrices("x", p.x_batch, p.m * p.k);
  const Tensor right = matrices("y", p.y_batch, p.k * p.n);
  for (int64_t i = 0; i < element_count(p.batch); ++i) {
    const float* a = left.data<float>() + i * p.m * p.k;
    const float* b = right.data<float>() + i * p.k * p.n;
    kernels::multiply_in_fixed_point(
        inputs.pool,
        {p.k, p.transpose_x ? strided_rows(a, p.m, p.k, 1, p.m) : strided_rows(a, p.m, p.k, p.k, 1),
         p.transpose_y ? strided_rows(b, p.n, p.k, p.k, 1) : strided_rows(b, p.n, p.k, 1, p.n),
         y.mutable_data<float>() + i * p.m * p.n, p.n});
  }
}

}  // namespace

std::optional<float> int8_scale(const Function& function, const UseDef& uses, const Op& layer,
                                twins::WeightCache& weights) {
  const Op* source = uses.producer(*layer.input("x"), "dequantize");
  if (source == nullptr || !layer.input("weight") || layer.type == "conv_transpose" ||
      function[*source->input("input")].type.dtype != DType::I8) {
    return std::nullopt;
  }
  const kernels::Weights* codes = weights.matrix(*layer.input("weight"));
  const Tensor* scale = function.constant(*source, "scale");
  const Tensor* zero = function.constant(*source, "zero_point");
  const bool is_plain = codes != nullptr && codes->storage == kernels::Storage::kInt8 &&
                        codes->offsets == nullptr && codes->block_k == codes->k &&
                        scale != nullptr && scale->count() == 1 &&
                        (zero == nullptr || zero->to_ints() == std::vector<int64_t>{0});
  return is_plain ? std::optional(static_cast<float>(scale->to_reals()[0])) : std::nullopt;
}

twins::Twin layer_twin(const twins::Site& site, std::optional<float> int8_scale) {
  const std::optional<ValueId> weight = site.call.op.input("weight");
  const kernels::Weights* fixed = weight ? site.weights.matrix(*weight) : nullptr;
  return {[=](const Inputs& inputs, const twins::Chain&) {
    Tensor y = Tensor::allocate(DType::F32, inputs.shape());
    if (!weight) {
      engine_matmul(inputs, y);
    } else if (inputs.call.op.type == "linear") {
      engine_linear(inputs, LayerArguments(inputs, fixed, int8_scale), y);
    } else {
      engine_conv(inputs, LayerArguments(inputs, fixed, int8_scale), y);
    }
    return Strided(std::move(y));
  }};
}

}  // namespace aneroid::engine
