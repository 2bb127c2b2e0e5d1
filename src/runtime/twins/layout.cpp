// Ops that only move data. Most of them only change strides.
#include <algorithm>

#include "ops/checks.h"
#include "ops/indexing.h"
#include "ops/reshaping.h"
#include "ops/slicing.h"
#include "runtime/kernels/tasks.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {
namespace {

Twin reshape(const Site& /*site*/) {
  return {[](const Inputs& inputs, const Chain&) {
    Strided x = inputs("x");
    x.shape = inputs.shape();
    return x;
  }};
}

Twin transpose(const Site& site) {
  return {[order = ops::permutation_of(site.call)](const Inputs& inputs, const Chain&) {
    return permuted(inputs.pool, inputs("x"), order);
  }};
}

Twin tile(const Site& site) {
  return {[reps = site.call.integers("reps")](const Inputs& inputs, const Chain&) {
    return tiled(inputs.pool, inputs("x"), reps);
  }};
}

Twin slice(const Site& site) {
  if (!std::ranges::all_of(site.call.operands, [](const Operand& operand) {
        return operand.parameter == "x" || !is_float(operand.type.dtype);
      })) {
    return {};
  }
  return {[](const Inputs& inputs, const Chain&) {
    Strided x = per_axis(inputs.pool, inputs("x"));
    x.view = ops::sliced_view(inputs.call, x.view);
    x.shape = inputs.shape();
    return x;
  }};
}

/// Copies `x` into the part of `y` that `view` chooses. `y` is laid out in `order`.
void place(ThreadPool& pool, const Strided& x, Strided& y, const ops::View& view,
           const Order& order) {
  copy_view(pool, x.base.data<float>(), x.view.permuted(order), y.mutable_data(),
            view.permuted(order));
}

Twin concat(const Site& site) {
  if (site.call.flag("interleave") ||
      std::ranges::any_of(site.call.operands, [](const Operand& operand) {
        return operand.parameter == "values" && operand.type.shape.empty();
      })) {
    return {};
  }
  const int axis = ops::checked_axis(site.call.integer("axis"), site.call.results[0].rank());
  return {[axis](const Inputs& inputs, const Chain&) {
    std::vector<Strided> parts;
    for (int i = 0, count = inputs.call.count("values"); i < count; ++i) {
      parts.push_back(per_axis(inputs.pool, inputs("values", i)));
    }
    const Order order = memory_order(
        *std::ranges::max_element(parts, {}, [&](const Strided& x) { return x.shape[axis]; }));
    Strided y = Strided::allocate(inputs.shape(), order);
    int64_t begin = 0;
    for (const Strided& x : parts) {
      place(inputs.pool, x, y, y.view.narrowed(axis, begin, x.shape[axis]), order);
      begin += x.shape[axis];
    }
    return y;
  }};
}

Twin pad(const Site& site) {
  const OpCall& call = site.call;
  if (ops::choice(call, "mode", {"constant", "reflect", "replicate"}, "constant") != 0) {
    return {};
  }
  Shape pads = call.integers("pad");
  pads.insert(pads.begin(), 2 * site.shape().size() - pads.size(), 0);
  const auto value = static_cast<float>(call.real("constant_val", 0));
  return {[pads, value](const Inputs& inputs, const Chain&) {
    const Strided x = per_axis(inputs.pool, inputs("x"));
    const Order order = memory_order(x);
    Strided y = Strided::allocate(inputs.shape(), order);
    std::fill_n(y.mutable_data(), y.base.count(), value);
    ops::View interior = y.view;
    for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
      interior = interior.narrowed(axis, pads[2 * axis], x.shape[axis]);
    }
    place(inputs.pool, x, y, interior, order);
    return y;
  }};
}

/// Rows of a constant table, which is never expanded as a whole.
Twin gather(const Site& site) {
  const OpCall& call = site.call;
  if (call.type("x").rank() < 2 ||
      ops::checked_axis(call.integer("axis", 0), call.type("x").rank()) != 0) {
    return {};
  }
  const kernels::Weights* table = site.weights.matrix(*call.op.input("x"));
  if (table == nullptr) {
    return {};
  }
  // The rounding is the table's own, so no kind of numerics leaves it out.
  const kernels::Stage rounding{.rounds = call.type("x").dtype == DType::F16};
  return {[table, rounding](const Inputs& inputs, const Chain&) {
    const std::vector<int64_t> indices = inputs.call.integers("indices");
    Tensor y = Tensor::allocate(DType::F32, inputs.shape());
    auto* out = y.mutable_data<float>();
    kernels::for_each_range(
        inputs.pool, std::ssize(indices), table->k, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            kernels::decode(*table, ops::checked_index(inputs.call, indices[i], table->n), 0,
                            table->k, out + i * table->k);
            kernels::Epilogue{{&rounding, 1}}.finish({i, i + 1, 0, table->k}, out, table->k);
          }
        });
    return Strided(std::move(y));
  }};
}

}  // namespace

std::vector<Maker> layout_twins() {
  return {
      {"concat", concat},       {"expand_dims", reshape},  {"flatten2d", reshape},
      {"gather", gather},       {"identity", reshape},     {"pad", pad},
      {"reshape", reshape},     {"reshape_like", reshape}, {"slice_by_index", slice},
      {"slice_by_size", slice}, {"squeeze", reshape},      {"tile", tile},
      {"transpose", transpose},
  };
}

}  // namespace aneroid::twins
