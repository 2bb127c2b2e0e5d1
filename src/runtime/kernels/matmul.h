#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/kernels/stages.h"
#include "runtime/kernels/weights.h"
#include "support/thread_pool.h"

// Matrix products with fp32 activations and sums. Matrices are row-major, an output never overlaps
// an input, and no result depends on the number of threads.

namespace aneroid::kernels {

/// The shape and layout of C[m, n] = A[m, k] * B[k, n].
struct MatmulShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_b = false;               ///< B is stored as [n, k].
  Storage b_storage = Storage::kFloat32;  ///< kFloat32 or kFloat16.
  int64_t lda = 0;                        ///< Elements between rows of A; 0 means dense.
  int64_t ldb = 0;                        ///< The same for the stored rows of B.
  int64_t ldc = 0;                        ///< The same for C.
};

/// Up to this many rows of A, reading B in place for each costs less than rearranging it.
constexpr int64_t kFewRows = 6;

/// A matrix B in the order that the product reads it, for one that is used many times.
class PackedMatrix {
 public:
  /// The B that `shape` describes.
  PackedMatrix(ThreadPool& pool, const MatmulShape& shape, const void* b);

  const float* data() const { return reinterpret_cast<const float*>(data_.get()); }

 private:
  std::shared_ptr<uint8_t> data_;
};

/// A run of adjacent values in each row of A.
struct Segment {
  int64_t offset;
  int64_t length;
};

/// An A whose rows are scattered, as the patches of an image are: row i is made of the segments,
/// each counted from `a + starts[i]`.
struct Patches {
  std::span<const int64_t> starts;
  std::span<const Segment> segments;
};

/// The data of one product.
struct MatmulOperands {
  const float* a = nullptr;
  const void* b = nullptr;  ///< At any byte alignment.
  float* c = nullptr;
  const float* bias = nullptr;  ///< [n], or null.
  Epilogue epilogue;
  const PackedMatrix* packed = nullptr;  ///< If set, it stands for `b`.
  const Patches* patches = nullptr;      ///< If set, it stands for `lda`.
};

/// Computes one product.
void matmul(ThreadPool& pool, const MatmulShape& shape, const MatmulOperands& operands);

/// Computes products of one shape, which are alike in being packed or in patches. To broadcast an
/// input, repeat its pointer.
void batched_matmul(ThreadPool& pool, const MatmulShape& shape,
                    std::span<const MatmulOperands> batch);

/// The product of `m` dense rows with the transpose of `weights`, which stand for `operands.b`.
void linear(ThreadPool& pool, int64_t m, const Weights& weights, MatmulOperands operands);

}  // namespace aneroid::kernels
