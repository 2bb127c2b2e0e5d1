// Chooses a routine for each product and shares the work among threads.
#include "runtime/kernels/matmul.h"

#include <algorithm>

#include "runtime/kernels/product.h"
#include "support/error.h"

namespace aneroid::kernels {
namespace {

/// Up to this many rows, reading B once for each row costs less than packing it.
constexpr int64_t kFewRows = 6;

/// The multiply-adds below which a task is not worth handing to another thread.
constexpr int64_t kTaskWork = int64_t{1} << 16;

/// Calls `work(item, block)` for blocks that cover each of `items` results.
template <typename Work>
void for_each_block(ThreadPool& pool, const MatmulShape& shape, int64_t items, Work work) {
  // Each further cut across the rows packs B again, so pieces stay tall. 48 holds whole tiles.
  constexpr int64_t kRowUnit = 48;
  constexpr int64_t kTasksPerThread = 4;
  const int64_t most_tasks = pool.size() == 1 ? 1 : pool.size() * kTasksPerThread;
  const int64_t tasks =
      std::clamp<int64_t>(items * shape.m * shape.n * shape.k / kTaskWork, 1, most_tasks);
  const int64_t cuts = divide_up(tasks, items);
  const int64_t width = std::max<int64_t>(shape.n / (cuts * kPackedColumns), 1) * kPackedColumns;
  const int64_t across = divide_up(shape.n, width);
  const int64_t height = divide_up(shape.m, divide_up(cuts, across) * kRowUnit) * kRowUnit;
  const int64_t down = divide_up(shape.m, height);

  const int64_t blocks = items * down * across;
  const int64_t blocks_per_task = std::max<int64_t>(blocks / tasks, 1);
  pool.parallel_for(divide_up(blocks, blocks_per_task), [&](int64_t task) {
    const int64_t end = std::min(blocks, (task + 1) * blocks_per_task);
    for (int64_t index = task * blocks_per_task; index < end; ++index) {
      const int64_t row = index / across % down * height;
      const int64_t column = index % across * width;
      work(index / (across * down),
           Block{row, std::min(row + height, shape.m), column, std::min(column + width, shape.n)});
    }
  });
}

/// Fills in the leading dimensions, and turns a contiguous vector to face the faster way.
MatmulShape normalized(MatmulShape shape) {
  shape.lda = shape.lda != 0 ? shape.lda : (shape.transpose_a ? shape.m : shape.k);
  shape.ldb = shape.ldb != 0 ? shape.ldb : (shape.transpose_b ? shape.k : shape.n);
  shape.ldc = shape.ldc != 0 ? shape.ldc : shape.n;
  if (shape.transpose_a && shape.m == 1 && shape.lda == 1) {
    shape.transpose_a = false;
    shape.lda = shape.k;
  }
  if (!shape.transpose_b && shape.n == 1 && shape.ldb == 1) {
    shape.transpose_b = true;
    shape.ldb = shape.k;
  }
  return shape;
}

auto* choose_routine(const MatmulShape& shape) {
  constexpr int64_t kFewColumns = 4;
  if (shape.k == 0) {
    return fill_with_bias;
  }
  if (shape.transpose_a) {
    return multiply_packed;
  }
  if (shape.transpose_b) {
    return shape.m <= kFewRows || shape.n <= kFewColumns ? multiply_by_dots : multiply_packed;
  }
  return shape.m <= kFewRows / 2 ? multiply_by_rows : multiply_packed;
}

}  // namespace

void batched_matmul(ThreadPool& pool, const MatmulShape& shape,
                    std::span<const MatmulOperands> batch) {
  ANEROID_ASSERT(shape.m >= 0 && shape.n >= 0 && shape.k >= 0);
  ANEROID_ASSERT(bits_of(shape.b_storage) >= 16);
  if (shape.m == 0 || shape.n == 0 || batch.empty()) {
    return;
  }
  const MatmulShape full = normalized(shape);
  auto* const routine = choose_routine(full);
  for_each_block(pool, full, std::ssize(batch),
                 [&](int64_t item, const Block& block) { routine({full, batch[item]}, block); });
}

void matmul(ThreadPool& pool, const MatmulShape& shape, const MatmulOperands& operands) {
  batched_matmul(pool, shape, {&operands, 1});
}

void linear(ThreadPool& pool, const float* x, int64_t m, const Weights& weights, const float* bias,
            float* y) {
  MatmulShape shape{.m = m, .n = weights.n, .k = weights.k, .transpose_b = true};
  const MatmulOperands operands{.a = x, .b = weights.data, .c = y, .column_bias = bias};
  if (m == 0 || weights.n == 0 || weights.k == 0) {
    matmul(pool, shape, operands);  // Reads no weights, so their storage does not matter.
    return;
  }
  shape.b_storage = weights.storage;
  if (bits_of(weights.storage) >= 16) {
    matmul(pool, shape, operands);
    return;
  }
  ANEROID_ASSERT(weights.scales != nullptr);
  ANEROID_ASSERT(weights.block_n > 0 && weights.n % weights.block_n == 0);
  ANEROID_ASSERT(weights.block_k > 0 && weights.k % weights.block_k == 0);
  const Product product{normalized(shape), operands, &weights};
  if (m <= kFewRows) {
    if (const QuantizedDots dots(product); dots.applies()) {
      for_each_block(pool, shape, 1, [&](int64_t, const Block& block) { dots.multiply(block); });
      return;
    }
  }
  for_each_block(pool, shape, 1,
                 [&](int64_t, const Block& block) { multiply_packed(product, block); });
}

}  // namespace aneroid::kernels
