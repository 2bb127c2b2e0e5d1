// Ops that rescale elements by statistics of their neighbours.
#include <algorithm>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/reduction.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

int softmax_axis(const OpCall& call) {
  return checked_axis(call.integer("axis", -1), static_cast<int>(call.shape("x").size()));
}

Types infer_softmax(const OpCall& call) {
  softmax_axis(call);
  return like_x(call);
}

Results evaluate_softmax(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const Lines lines(x.shape(), softmax_axis(call));
  Reals y(x.shape());
  for (int64_t n = 0; n < lines.count(); ++n) {
    double top = x[lines.at(n, 0)];
    for (int64_t i = 0; i < lines.length; ++i) {
      top = larger(top, x[lines.at(n, i)]);
    }
    double total = 0;
    for (int64_t i = 0; i < lines.length; ++i) {
      total += y[lines.at(n, i)] = std::exp(x[lines.at(n, i)] - top);
    }
    for (int64_t i = 0; i < lines.length; ++i) {
      y[lines.at(n, i)] /= total;
    }
  }
  return {y.tensor()};
}

/// `x` with each run of `length` elements brought to mean 0 and variance 1.
Reals standardized(const Reals& x, int64_t length, double epsilon) {
  Reals y(x.shape());
  for (int64_t row = 0; row < x.size(); row += length) {
    double mean = 0;
    for (int64_t i = row; i < row + length; ++i) {
      mean += x[i];
    }
    mean /= static_cast<double>(length);
    double squares = 0;
    for (int64_t i = row; i < row + length; ++i) {
      squares += (x[i] - mean) * (x[i] - mean);
    }
    for (int64_t i = row; i < row + length; ++i) {
      y[i] = (x[i] - mean) / std::sqrt(squares / static_cast<double>(length) + epsilon);
    }
  }
  return y;
}

/// Applies `gamma` and `beta`, which have `count` values that each serve `inner` elements in a row.
Tensor scaled_and_shifted(const OpCall& call, Reals y, int64_t count, int64_t inner) {
  const Reals gamma = reals_or(call, "gamma", count, 1);
  const Reals beta = reals_or(call, "beta", count, 0);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = y[i] * gamma[i / inner % count] + beta[i / inner % count];
  }
  return y.tensor();
}

Shape normalized_shape(const OpCall& call) {
  const std::vector<bool> normalized = reduced_axes(call);
  Shape shape;
  for (size_t axis = 0; axis < normalized.size(); ++axis) {
    if (normalized[axis]) {
      shape.push_back(call.shape("x")[axis]);
    }
  }
  return shape;
}

Types infer_layer_norm(const OpCall& call) {
  const Shape shape = normalized_shape(call);
  check_shape(call, "gamma", shape);
  check_shape(call, "beta", shape);
  return like_x(call);
}

Results evaluate_layer_norm(const OpCall& call) {
  const std::vector<int64_t> order = marked_last(reduced_axes(call));
  const int64_t length = element_count(normalized_shape(call));
  const Reals x(transposed(call.tensor("x"), order));
  const Tensor rows =
      scaled_and_shifted(call, standardized(x, length, call.real("epsilon", 1e-5)), length, 1);
  Tensor y = Tensor::allocate(DType::F64, call.shape("x"));
  write_view(y, View::of(y.shape()).permuted(order), rows);
  return {y};
}

Types infer_per_channel(const OpCall& call) {
  const int64_t channels = shape_of_rank(call, "x", 2)[1];
  for (const std::string_view parameter : {"mean", "variance", "gamma", "beta"}) {
    check_shape(call, parameter, {channels});
  }
  return like_x(call);
}

Results evaluate_instance_norm(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const Lines channels(x.shape(), 1);
  return {scaled_and_shifted(call, standardized(x, channels.inner, call.real("epsilon", 1e-5)),
                             channels.length, channels.inner)};
}

Results evaluate_batch_norm(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const Reals mean(call.tensor("mean"));
  const Reals variance(call.tensor("variance"));
  const double epsilon = call.real("epsilon", 1e-5);
  const Lines channels(x.shape(), 1);
  Reals y(x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t channel = i / channels.inner % channels.length;
    y[i] = (x[i] - mean[channel]) / std::sqrt(variance[channel] + epsilon);
  }
  return {scaled_and_shifted(call, y, channels.length, channels.inner)};
}

Types infer_l2_norm(const OpCall& call) {
  shape_of_rank(call, "x", 3);
  return like_x(call);
}

Results evaluate_l2_norm(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const int64_t length = element_count({x.shape().end() - 3, x.shape().end()});
  Reals y(x.shape());
  for (int64_t row = 0; row < x.size(); row += length) {
    double squares = call.real("epsilon", 1e-6);
    for (int64_t i = row; i < row + length; ++i) {
      squares += x[i] * x[i];
    }
    for (int64_t i = row; i < row + length; ++i) {
      y[i] = x[i] / std::sqrt(squares);
    }
  }
  return {y.tensor()};
}

Types infer_local_response_norm(const OpCall& call) {
  shape_of_rank(call, "x", 3);
  bounded(call, "size", 1);
  return like_x(call);
}

Results evaluate_local_response_norm(const OpCall& call) {
  const Reals x(call.tensor("x"));
  // Core ML reads a rank of 3 as one image, by the values that coremltools' own test expects.
  const Lines channels(x.shape(), x.shape().size() == 3 ? 0 : 1);
  const int64_t size = call.integer("size");
  const double scale = call.real("alpha", 1e-4) / static_cast<double>(size);
  const double beta = call.real("beta", 0.75);
  const double k = call.real("k", 1);
  Reals y(x.shape());
  for (int64_t n = 0; n < channels.count(); ++n) {
    for (int64_t c = 0; c < channels.length; ++c) {
      const int64_t end = std::min(c - size / 2 + size, channels.length);
      double squares = 0;
      for (int64_t other = std::max<int64_t>(c - size / 2, 0); other < end; ++other) {
        squares += x[channels.at(n, other)] * x[channels.at(n, other)];
      }
      y[channels.at(n, c)] = x[channels.at(n, c)] / std::pow(k + scale * squares, beta);
    }
  }
  return {y.tensor()};
}

}  // namespace

Family normalization_ops() {
  Family family = {
      {"batch_norm", Opset::Ios15, "x mean! variance! gamma?! beta?! epsilon?!=1.e-5",
       infer_per_channel, evaluate_batch_norm},
      {"instance_norm", Opset::Ios15, "x gamma?! beta?! epsilon?!=1.e-5", infer_per_channel,
       evaluate_instance_norm},
      {"l2_norm", Opset::Ios15, "x epsilon?!=1.e-6", infer_l2_norm, evaluate_l2_norm},
      {"layer_norm", Opset::Ios15, "x axes?! gamma?! beta?! epsilon?!=1.e-5", infer_layer_norm,
       evaluate_layer_norm},
      {"local_response_norm", Opset::Ios15, "x size! alpha?!=1.e-4 beta?!=0.75 k?!=1.",
       infer_local_response_norm, evaluate_local_response_norm},
      {"softmax", Opset::Ios15, "x axis?!=-1", infer_softmax, evaluate_softmax},
  };
  return marked(std::move(family), {{kMagnifies, "layer_norm softmax"}, {kSquashes, "softmax"}});
}

}  // namespace aneroid::ops
