#include "runtime/twins/chain.h"

#include <algorithm>

#include "runtime/kernels/tasks.h"

namespace aneroid::twins {
namespace {

using kernels::divide_up;
using ops::View;

/// `x` broadcast to `shape`, with its axes in `order`. Its last axis that has several elements
/// either repeats one or has them side by side, as a Grid requires.
Strided aligned(ThreadPool& pool, Strided x, const Shape& shape, const Order& order) {
  x = per_axis(pool, std::move(x));
  const size_t added = shape.size() - x.shape.size();
  x.view.shape.insert(x.view.shape.begin(), added, 1);
  x.view.strides.insert(x.view.strides.begin(), added, 0);
  x.view = x.view.permuted(order);
  x.shape = x.view.shape;
  size_t inner = order.size();
  while (inner > 0 && shape[order[inner - 1]] == 1) {
    --inner;
  }
  if (inner > 0 && x.shape[inner - 1] > 1 && x.view.strides[inner - 1] != 0 &&
      x.view.strides[inner - 1] != 1) {
    x = Strided(dense(pool, x));
  }
  for (size_t axis = 0; axis < order.size(); ++axis) {
    x.view.strides[axis] *= x.shape[axis] == 1 ? 0 : 1;
    x.view.shape[axis] = x.shape[axis] = shape[order[axis]];
  }
  return x;
}

/// The one stride that steps through axes `begin` to `end` of a view, if there is one.
std::optional<int64_t> single_stride(const View& view, size_t begin, size_t end) {
  std::optional<int64_t> stride;
  int64_t count = 1;
  for (size_t axis = end; axis-- > begin; count *= view.shape[axis]) {
    if (view.shape[axis] > 1) {
      stride = stride.value_or(view.strides[axis]);
      if (view.strides[axis] != *stride * count) {
        return std::nullopt;
      }
    }
  }
  return stride.value_or(0);
}

/// The order of the first value that has the whole shape.
Order order_for(ThreadPool& pool, Strided& source, const Chain& chain, const Shape& shape) {
  if (source.shape == shape) {
    source = per_axis(pool, std::move(source));
    return memory_order(source);
  }
  for (const Link& link : chain) {
    if (link.operand && link.operand->shape == shape && link.operand->view.shape == shape) {
      return memory_order(*link.operand);
    }
  }
  return natural_order(shape.size());
}

}  // namespace

Strided run_chain(ThreadPool& pool, Strided source, const Chain& chain, const Shape& shape) {
  const Order order = order_for(pool, source, chain, shape);
  std::vector<Strided> inputs = {aligned(pool, std::move(source), shape, order)};
  for (const Link& link : chain) {
    if (link.operand) {
      inputs.push_back(aligned(pool, *link.operand, shape, order));
    }
  }
  std::vector<View> views;
  views.reserve(inputs.size());
  for (const Strided& input : inputs) {
    views.push_back(input.view);
  }
  collapse_together(views, 2);
  const size_t outer = views[0].shape.size() - 2;
  const int64_t rows = views[0].shape[outer];
  const int64_t columns = views[0].shape.back();
  // A block stays in the L1 cache from one stage to the next.
  constexpr int64_t kBlock = 2048;
  const int64_t width = std::min(columns, kBlock);
  const int64_t height = std::min(rows, kBlock / width);
  const int64_t across = divide_up(columns, width);
  const int64_t blocks = across * divide_up(rows, height);

  Strided result = Strided::allocate(shape, order);
  float* out = result.mutable_data();
  const auto run_blocks = [&](int64_t begin, int64_t end) {
    std::vector<kernels::Stage> stages(chain.size());
    for (int64_t i = begin; i < end; ++i) {
      const int64_t plane = i / blocks;
      const auto grid = [&](size_t input) {
        const View& view = views[input];
        return kernels::Grid{inputs[input].data() + offset_of(view, outer, plane),
                             view.strides[outer], view.strides.back() == 0};
      };
      for (size_t link = 0, input = 0; link < chain.size(); ++link) {
        stages[link] = chain[link].stage;
        stages[link].operand = chain[link].operand ? grid(++input) : kernels::Grid{};
      }
      const int64_t row = i % blocks / across * height;
      const int64_t column = i % across * width;
      kernels::apply(stages,
                     {row, std::min(row + height, rows), column, std::min(column + width, columns)},
                     grid(0), out + plane * rows * columns, columns);
    }
  };
  kernels::for_each_range(pool, result.base.count() / rows / columns * blocks, height * width,
                          run_blocks);
  return result;
}

Output::Output(ThreadPool& pool, const Shape& shape, const Order& order, size_t column_axes,
               bool rounds, const Chain& chain)
    : value_(Strided::allocate(shape, order)) {
  if (rounds) {
    stages_.push_back({.rounds = true});
  }
  const size_t split = shape.size() - column_axes;
  for (const Link& link : chain) {
    stages_.push_back(link.stage);
    if (!link.operand) {
      continue;
    }
    Strided operand = aligned(pool, *link.operand, shape, order);
    if (!single_stride(operand.view, 0, split) ||
        !single_stride(operand.view, split, shape.size())) {
      operand = Strided(dense(pool, operand));
    }
    stages_.back().operand = {operand.data(), *single_stride(operand.view, 0, split),
                              single_stride(operand.view, split, shape.size()) == 0};
    held_.push_back(std::move(operand.base));
  }
}

}  // namespace aneroid::twins
