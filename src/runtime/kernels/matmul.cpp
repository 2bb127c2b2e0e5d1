// Chooses a routine for each product and shares the work among threads.
#include "runtime/kernels/matmul.h"

#include <algorithm>
#include <optional>

#include "runtime/kernels/product.h"
#include "support/buffer_pool.h"
#include "support/error.h"

namespace aneroid::kernels {
namespace {

/// Blocks hold whole tiles if their rows are a multiple of this.
constexpr int64_t kRowUnit = 6;

/// Into how many parts each product's rows and columns are cut.
struct Cuts {
  int64_t down;
  int64_t across;
};

Cuts choose_cuts(const MatmulShape& shape, int64_t wanted, bool is_packed) {
  // The floats of B, or of A and C, that leave room for the rest in an L2 cache.
  constexpr int64_t kCachedFloats = 96 << 10;
  const int64_t row_units = divide_up(shape.m, kRowUnit);
  const int64_t column_units = divide_up(shape.n, kPanelColumns);
  if (is_packed && shape.n * shape.k <= kCachedFloats && row_units >= 2 * wanted) {
    const int64_t height = std::max(kCachedFloats / 2 / (shape.n + shape.k), 4 * kRowUnit);
    return {std::min(divide_up(shape.m, height * wanted) * wanted, row_units), 1};
  }
  // Each cut across the rows reads all of B again, and may pack it again, so blocks stay tall.
  const int64_t height = is_packed ? 256 : 1024;
  const int64_t across = std::min(column_units, wanted);
  const int64_t down =
      std::max(divide_up(shape.m, height), std::min(wanted / across, divide_up(row_units, 8)));
  return {down, across};
}

/// Calls `work(item, block)` for blocks that cover each of `items` results.
template <typename Work>
void for_each_block(ThreadPool& pool, const MatmulShape& shape, int64_t items, bool is_packed,
                    Work work) {
  // The multiply-adds below which a task is not worth handing to another thread.
  constexpr int64_t kTaskWork = 1 << 16;
  const int64_t tasks = std::clamp<int64_t>(
      items * shape.m * shape.n / divide_up(kTaskWork, shape.k + 1), 1, 2 * most_tasks(pool));
  const Cuts cuts = choose_cuts(shape, divide_up(tasks, items), is_packed);
  const auto edge = [](int64_t size, int64_t unit, int64_t part, int64_t parts) {
    return std::min(divide_up(size, unit) * part / parts * unit, size);
  };
  const int64_t blocks = items * cuts.down * cuts.across;
  const int64_t each = std::max<int64_t>(blocks / tasks, 1);
  pool.parallel_for(divide_up(blocks, each), [&](int64_t task) {
    for (int64_t index = task * each; index < std::min(blocks, (task + 1) * each); ++index) {
      const int64_t row = index / cuts.across % cuts.down;
      const int64_t column = index % cuts.across;
      work(index / (cuts.across * cuts.down),
           Block{edge(shape.m, kRowUnit, row, cuts.down),
                 edge(shape.m, kRowUnit, row + 1, cuts.down),
                 edge(shape.n, kPanelColumns, column, cuts.across),
                 edge(shape.n, kPanelColumns, column + 1, cuts.across)});
    }
  });
}

/// Fills in the leading dimensions, and turns a contiguous vector to face the faster way.
MatmulShape normalized(MatmulShape shape) {
  shape.lda = shape.lda != 0 ? shape.lda : shape.k;
  shape.ldb = shape.ldb != 0 ? shape.ldb : (shape.transpose_b ? shape.k : shape.n);
  shape.ldc = shape.ldc != 0 ? shape.ldc : shape.n;
  if (!shape.transpose_b && shape.n == 1 && shape.ldb == 1) {
    shape.transpose_b = true;
    shape.ldb = shape.k;
  }
  return shape;
}

void multiply_nothing(const Product& product, const Block& block) {
  fill_with_bias(product, block);
  product.finish(block);
}

auto* choose_routine(const MatmulShape& shape, const MatmulOperands& operands) {
  constexpr int64_t kFewColumns = 4;
  if (shape.k == 0) {
    return multiply_nothing;
  }
  if (operands.packed != nullptr || operands.patches != nullptr) {
    return multiply_packed;
  }
  if (shape.transpose_b) {
    return shape.m <= kFewRows || shape.n <= kFewColumns ? multiply_by_dots : multiply_packed;
  }
  return shape.m <= kFewRows ? multiply_by_rows : multiply_packed;
}

/// Rows of A that lie a large power of two apart compete for a few sets of each cache. That costs
/// more than a copy if they are read for many columns.
bool crowds_caches(const MatmulShape& shape, const MatmulOperands& operands) {
  return shape.m > kFewRows && shape.n >= 8 * kPanelColumns && shape.lda % 1024 == 0 &&
         shape.lda == shape.k && shape.k > 0 && operands.patches == nullptr;
}

/// A product with a copy of A, whose rows lie a cache line further apart.
struct Spaced {
  Spaced(ThreadPool& pool, const Product& dense) : product(dense) {
    const int64_t k = dense.shape.k;
    product.shape.lda = k + 16;
    memory = allocate_buffer(dense.shape.m * product.shape.lda * sizeof(float));
    auto* a = reinterpret_cast<float*>(memory.get());
    for_each_range(pool, dense.shape.m, k, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::copy_n(dense.operands.a + row * k, k, a + row * product.shape.lda);
      }
    });
    product.operands.a = a;
  }

  Product product;
  std::shared_ptr<uint8_t> memory;
};

/// Returns whether the method applies.
template <typename Dots>
bool multiply_with(ThreadPool& pool, const Product& product) {
  const Dots dots(product);
  if (dots.applies()) {
    for_each_block(pool, product.shape, 1, false,
                   [&](int64_t, const Block& block) { dots.multiply(block); });
  }
  return dots.applies();
}

}  // namespace

PackedMatrix::PackedMatrix(ThreadPool& pool, const MatmulShape& shape, const void* b) {
  const int64_t units = divide_up(shape.n, kPanelColumns);
  data_ = allocate_buffer(units * kPanelColumns * shape.k * sizeof(float));
  const Product product{normalized(shape), {.b = b}};
  for_each_range(pool, units, kPanelColumns * shape.k, [&](int64_t begin, int64_t end) {
    pack_columns(product, begin * kPanelColumns, std::min(end * kPanelColumns, shape.n),
                 reinterpret_cast<float*>(data_.get()));
  });
}

void batched_matmul(ThreadPool& pool, const MatmulShape& shape,
                    std::span<const MatmulOperands> batch) {
  ANEROID_ASSERT(shape.m >= 0 && shape.n >= 0 && shape.k >= 0);
  ANEROID_ASSERT(bits_of(shape.b_storage) >= 16);
  if (shape.m == 0 || shape.n == 0 || batch.empty()) {
    return;
  }
  const MatmulShape full = normalized(shape);
  if (batch.size() == 1 && crowds_caches(full, batch[0])) {
    const Spaced a(pool, {full, batch[0]});
    return matmul(pool, a.product.shape, a.product.operands);
  }
  auto* const routine = choose_routine(full, batch[0]);
  for_each_block(pool, full, std::ssize(batch), batch[0].packed != nullptr,
                 [&](int64_t item, const Block& block) { routine({full, batch[item]}, block); });
}

void matmul(ThreadPool& pool, const MatmulShape& shape, const MatmulOperands& operands) {
  batched_matmul(pool, shape, {&operands, 1});
}

void linear(ThreadPool& pool, int64_t m, const Weights& weights, MatmulOperands operands) {
  MatmulShape shape{.m = m, .n = weights.n, .k = weights.k, .transpose_b = true};
  operands.b = weights.data;
  if (m == 0 || weights.n == 0 || weights.k == 0) {
    matmul(pool, shape, operands);  // Reads no weights, so their storage does not matter.
    return;
  }
  shape.b_storage = weights.storage;
  if (bits_of(weights.storage) >= 16) {
    matmul(pool, shape, operands);
    return;
  }
  ANEROID_ASSERT(weights.scales != nullptr || weights.palettes != nullptr);
  ANEROID_ASSERT(weights.block_n > 0 && weights.n % weights.block_n == 0);
  ANEROID_ASSERT(weights.block_k > 0 && weights.k % weights.block_k == 0);
  const Product product{normalized(shape), operands, &weights};
  if (m <= kFewRows &&
      (multiply_with<QuantizedDots>(pool, product) || multiply_with<PaletteDots>(pool, product))) {
    return;
  }
  auto* const routine = choose_routine(shape, operands);
  const std::optional<Spaced> a =
      crowds_caches(product.shape, operands) ? std::optional(Spaced(pool, product)) : std::nullopt;
  for_each_block(pool, shape, 1, false,
                 [&](int64_t, const Block& block) { routine(a ? a->product : product, block); });
}

}  // namespace aneroid::kernels
