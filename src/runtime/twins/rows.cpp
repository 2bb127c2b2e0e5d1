// Ops that work along some axes. Those are brought last, so that the work is on rows.
#include "runtime/kernels/rows.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/reduction.h"
#include "runtime/kernels/tasks.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {
namespace {

/// A tensor seen as rows that run along the marked axes.
struct Rows {
  Rows(const Shape& shape, const std::vector<bool>& marked)
      : order(ops::marked_last(marked)), axes(std::ranges::count(marked, true)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      (marked[axis] ? length : count) *= shape[axis];
    }
  }

  Tensor read(const Inputs& inputs) const {
    return dense(inputs.pool, permuted(inputs.pool, inputs("x"), order));
  }

  Order order;
  size_t axes;
  int64_t count = 1;
  int64_t length = 1;
};

/// Appends `gamma` and `beta`, which have the shape `spread`, to a chain.
void append_affine(const Inputs& inputs, const Shape& spread, Chain& chain) {
  for (const std::string_view parameter : {"gamma", "beta"}) {
    if (inputs.call.has(parameter)) {
      chain.push_back(
          {{parameter == "gamma" ? kernels::Operation::kMultiply : kernels::Operation::kAdd},
           Strided(inputs.dense(parameter).reshaped(spread))});
    }
  }
}

using RowMap = std::function<void(const float* row, int64_t count, float* out)>;

Twin mapping(const Site& site, const std::vector<bool>& marked, const Shape& spread, RowMap map) {
  if (!are_single(site.call, {"gamma", "beta"})) {
    return {};
  }
  return {[rows = Rows(site.shape(), marked), spread, map = std::move(map), rounds = site.rounds](
              const Inputs& inputs, const Chain& tail) {
            Chain chain;
            append_affine(inputs, spread, chain);
            if (rounds) {
              (chain.empty() ? chain.emplace_back() : chain.back()).stage.rounds = true;
            }
            chain.insert(chain.end(), tail.begin(), tail.end());
            const Tensor x = rows.read(inputs);
            Output y(inputs.pool, inputs.shape(), rows.order, rows.axes, false, chain);
            const float* in = x.data<float>();
            float* out = y.data();
            const int64_t length = rows.length;
            kernels::for_each_range(
                inputs.pool, rows.count, length, [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    map(in + row * length, length, out + row * length);
                    kernels::Epilogue{y.stages()}.finish({row, row + 1, 0, length}, out, length);
                  }
                });
            return y.value();
          },
          true};
}

Twin softmax(const Site& site) {
  return mapping(
      site, ops::axis_mask({site.call.integer("axis", -1)}, site.call.type("x").rank()), {},
      [](const float* row, int64_t count, float* out) { kernels::softmax_row(row, count, out); });
}

/// Serves `layer_norm`, whose scales run along the rows, and `instance_norm`, with one per channel.
Twin normalization(const Site& site) {
  const bool is_layer = site.call.op.type == "layer_norm";
  Shape spread = site.shape();
  std::vector<bool> marked = ops::reduced_axes(site.call);
  for (size_t axis = 0; axis < spread.size(); ++axis) {
    marked[axis] = is_layer ? marked[axis] : axis >= 2;
    spread[axis] = (is_layer ? marked[axis] : axis == 1) ? spread[axis] : 1;
  }
  return mapping(
      site, marked, spread,
      [epsilon = site.call.real("epsilon", 1e-5)](const float* row, int64_t count, float* out) {
        kernels::standardize_row(row, count, epsilon, out);
      });
}

template <float (*Reduce)(const float*, int64_t)>
Twin reduction(const Site& site) {
  return {[rows = Rows(site.call.shape("x"), ops::reduced_axes(site.call)), rounds = site.rounds](
              const Inputs& inputs, const Chain& chain) {
            const Tensor x = rows.read(inputs);
            const size_t rank = inputs.shape().size();
            Output y(inputs.pool, inputs.shape(), natural_order(rank), rank, rounds, chain);
            const float* in = x.data<float>();
            float* out = y.data();
            kernels::for_each_range(
                inputs.pool, rows.count, rows.length, [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    out[row] = Reduce(in + row * rows.length, rows.length);
                  }
                  kernels::Epilogue{y.stages()}.finish({0, 1, begin, end}, out, 0);
                });
            return y.value();
          },
          true};
}

float sum(const float* row, int64_t count) {
  return static_cast<float>(kernels::sum_of_row(row, count));
}

float mean(const float* row, int64_t count) {
  return static_cast<float>(kernels::sum_of_row(row, count) / static_cast<double>(count));
}

}  // namespace

std::vector<Maker> row_twins() {
  return {
      {"instance_norm", normalization},
      {"layer_norm", normalization},
      {"reduce_max", reduction<kernels::largest_of_row>},
      {"reduce_mean", reduction<mean>},
      {"reduce_sum", reduction<sum>},
      {"softmax", softmax},
  };
}

}  // namespace aneroid::twins
