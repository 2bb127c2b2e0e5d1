// Products with few rows. Their speed is that of reading B, so they read it in place.
#include <algorithm>
#include <vector>

#include "runtime/kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/skinny.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// The rows of B that are read side by side.
constexpr int kStreams = 4;
/// How far ahead each is fetched, in bytes.
constexpr int64_t kAhead = 2048;

template <Storage Stored>
HWY_INLINE void dot_with_rows(const float* x, const uint8_t* const* rows, int64_t k, float* dots) {
  Vector even[kStreams];
  Vector odd[kStreams];
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    even[s] = odd[s] = splat(0);
  }
  int64_t i = 0;
  for (; i + 2 * kLanes <= k; i += 2 * kLanes) {
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      prefetch(rows[s] + i * bits_of(Stored) / 8 + kAhead, kLanes * bits_of(Stored) / 4);
      even[s] = hn::MulAdd(load(x + i), load_stored<Stored>(rows[s], i), even[s]);
      odd[s] = hn::MulAdd(load(x + i + kLanes), load_stored<Stored>(rows[s], i + kLanes), odd[s]);
    }
  }
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    dots[s] = sum_of(hn::Add(even[s], odd[s]));
  }
  for (; i < k; ++i) {
    for (int s = 0; s < kStreams; ++s) {
      dots[s] += x[i] * read_stored<Stored>(rows[s], i);
    }
  }
}

template <Storage Stored>
void dots_of(const Product& product, const Block& block) {
  const MatmulShape& shape = product.shape;
  std::vector<float> decoded(product.quantized != nullptr ? kStreams * shape.k : 0);
  // Each stream walks its own part of the block, as prefetchers favour long runs.
  const int64_t run = divide_up(block.column_end - block.column_begin, kStreams);
  for (int64_t first = block.column_begin; first < block.column_begin + run; ++first) {
    int64_t columns[kStreams];
    const uint8_t* rows[kStreams];
    for (int s = 0; s < kStreams; ++s) {
      columns[s] = std::min(first + s * run, block.column_end - 1);
      rows[s] = product.b_at(columns[s], 0);
      if (product.quantized != nullptr) {
        decode(*product.quantized, columns[s], 0, shape.k, &decoded[s * shape.k]);
        rows[s] = reinterpret_cast<const uint8_t*>(&decoded[s * shape.k]);
      }
    }
    for (int64_t row = block.row_begin; row < block.row_end; ++row) {
      float dots[kStreams];
      dot_with_rows<Stored>(product.operands.a + row * shape.lda, rows, shape.k, dots);
      for (int s = 0; s < kStreams; ++s) {
        product.operands.c[row * shape.ldc + columns[s]] = dots[s] + product.bias_at(columns[s]);
      }
    }
  }
}

/// Adds Count rows of B from `start` on, weighted by A, to the block.
template <Storage Stored, int Count>
HWY_INLINE void add_rows(const Product& product, const Block& block, int64_t start) {
  const int64_t width = block.column_end - block.column_begin;
  const uint8_t* rows[Count];
  ANEROID_UNROLL for (int s = 0; s < Count; ++s) {
    rows[s] = product.b_at(start + s, block.column_begin);
  }
  for (int64_t row = block.row_begin; row < block.row_end; ++row) {
    float factors[Count];
    std::copy_n(product.operands.a + row * product.shape.lda + start, Count, factors);
    float* c = product.operands.c + row * product.shape.ldc + block.column_begin;
    int64_t j = 0;
    for (; j + kLanes <= width; j += kLanes) {
      Vector sum = splat(0);
      ANEROID_UNROLL for (int s = 0; s < Count; ++s) {
        sum = hn::MulAdd(splat(factors[s]), load_stored<Stored>(rows[s], j), sum);
      }
      store(hn::Add(load(c + j), sum), c + j);
    }
    // Blocks start at multiples of kPanelColumns, so the same columns always land in this tail.
    for (; j < width; ++j) {
      float sum = 0;
      for (int s = 0; s < Count; ++s) {
        sum += factors[s] * read_stored<Stored>(rows[s], j);
      }
      c[j] += sum;
    }
  }
}

template <Storage Stored>
void rows_of(const Product& product, const Block& block) {
  fill_with_bias(product, block);
  int64_t i = 0;
  for (; i + kStreams <= product.shape.k; i += kStreams) {
    add_rows<Stored, kStreams>(product, block, i);
  }
  for (; i < product.shape.k; ++i) {
    add_rows<Stored, 1>(product, block, i);
  }
}

}  // namespace

void by_dots(const Product& product, const Block& block) {
  const bool is_half = product.shape.b_storage == Storage::kFloat16;
  (is_half ? dots_of<Storage::kFloat16> : dots_of<Storage::kFloat32>)(product, block);
  product.finish(block);
}

void by_rows(const Product& product, const Block& block) {
  const bool is_half = product.shape.b_storage == Storage::kFloat16;
  (is_half ? rows_of<Storage::kFloat16> : rows_of<Storage::kFloat32>)(product, block);
  product.finish(block);
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(by_dots);
HWY_EXPORT(by_rows);

void fill_with_bias(const Product& product, const Block& block) {
  for (int64_t row = block.row_begin; row < block.row_end; ++row) {
    for (int64_t column = block.column_begin; column < block.column_end; ++column) {
      product.operands.c[row * product.shape.ldc + column] = product.bias_at(column);
    }
  }
}

void multiply_by_dots(const Product& product, const Block& block) {
  HWY_DYNAMIC_DISPATCH(by_dots)(product, block);
}

void multiply_by_rows(const Product& product, const Block& block) {
  HWY_DYNAMIC_DISPATCH(by_rows)(product, block);
}

}  // namespace aneroid::kernels
#endif
