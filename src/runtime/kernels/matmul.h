#pragma once

#include <cstdint>
#include <span>

#include "support/thread_pool.h"

// Matrix products with fp32 activations and sums. Matrices are row-major, an output never overlaps
// an input, and no result depends on the number of threads.
namespace aneroid::kernels {

/// How elements are stored. 4-bit data is one stream, low nibble first, with no padding of rows.
enum class Storage : uint8_t { kFloat32, kFloat16, kInt8, kUint8, kInt4, kUint4 };

/// A matrix [n, k] that is read in place. An integer q stands for scale * (q - offset).
struct Weights {
  const void* data = nullptr;  ///< At any byte alignment.
  Storage storage = Storage::kFloat32;
  int64_t n = 0;                   ///< Rows: the outputs.
  int64_t k = 0;                   ///< Columns: the inputs.
  const float* scales = nullptr;   ///< [n / block_n, k / block_k], for integer storage only.
  const float* offsets = nullptr;  ///< On the grid of `scales`; null means zero.
  int64_t block_n = 1;             ///< Rows that share a scale. Divides n.
  int64_t block_k = 1;             ///< Columns that share a scale. Divides k.
};

/// y[m, n] = x[m, k] * transpose(weights) + bias[n]. `bias` may be null.
void linear(ThreadPool& pool, const float* x, int64_t m, const Weights& weights, const float* bias,
            float* y);

/// The shape and layout of C[m, n] = op(A)[m, k] * op(B)[k, n].
struct MatmulShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;               ///< A is stored as [k, m].
  bool transpose_b = false;               ///< B is stored as [n, k].
  Storage b_storage = Storage::kFloat32;  ///< kFloat32 or kFloat16.
  int64_t lda = 0;                        ///< Elements between stored rows of A; 0 means dense.
  int64_t ldb = 0;                        ///< The same for B.
  int64_t ldc = 0;                        ///< The same for C.
};

/// The data of one product.
struct MatmulOperands {
  const float* a = nullptr;
  const void* b = nullptr;  ///< At any byte alignment.
  float* c = nullptr;
  const float* row_bias = nullptr;     ///< [m] or null: C[i, j] gains row_bias[i].
  const float* column_bias = nullptr;  ///< [n] or null: C[i, j] gains column_bias[j].
};

/// Computes one product.
void matmul(ThreadPool& pool, const MatmulShape& shape, const MatmulOperands& operands);

/// Computes products of one shape. To broadcast an input, repeat its pointer.
void batched_matmul(ThreadPool& pool, const MatmulShape& shape,
                    std::span<const MatmulOperands> batch);

}  // namespace aneroid::kernels
