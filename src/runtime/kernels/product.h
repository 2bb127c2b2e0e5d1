#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernels/matmul.h"

// The single-threaded routines behind matmul.h and conv.h. Each sums an element of C in an order
// that does not depend on the block that holds it, if blocks start at multiples of kPackedColumns.
namespace aneroid::kernels {

/// C[m, n] = A[m, k] * B[k, n] + biases.
struct Product {
  MatmulShape shape;  ///< With every leading dimension filled in.
  MatmulOperands operands;
  const Weights* quantized = nullptr;  ///< Describes B if it holds integers.

  /// The bytes of B from column `column` of stored row `row`.
  const uint8_t* b_at(int64_t row, int64_t column) const;

  /// The sum of the biases of C[row, column].
  float bias_at(int64_t row, int64_t column) const {
    return (operands.row_bias ? operands.row_bias[row] : 0.0F) +
           (operands.column_bias ? operands.column_bias[column] : 0.0F);
  }
};

/// A rectangle of C. The ends are exclusive.
struct Block {
  int64_t row_begin;
  int64_t row_end;
  int64_t column_begin;
  int64_t column_end;
};

/// The columns that `multiply_packed` takes at a time.
constexpr int64_t kPackedColumns = 128;

/// Writes the biases alone, which is the whole result where k is 0.
void fill_with_bias(const Product& product, const Block& block);

/// Any product with k > 0. Copies B piece by piece to suit the caches, which pays with many rows.
void multiply_packed(const Product& product, const Block& block);

/// For few rows, with floating-point B transposed and A not: dot products, read in place.
void multiply_by_dots(const Product& product, const Block& block);

/// For few rows, with neither matrix transposed: weighted sums of B's rows, read in place.
void multiply_by_rows(const Product& product, const Block& block);

/// For few rows and quantised B. Rearranges A to suit the way that B's integers are packed.
class QuantizedDots {
 public:
  /// `product` must outlive this object.
  explicit QuantizedDots(const Product& product);

  /// False if B's layout or a non-finite value in A rules this method out.
  bool applies() const { return !activations_.empty(); }

  void multiply(const Block& block) const;

 private:
  const Product& product_;
  std::vector<float> activations_;
  std::vector<int32_t> groups_;
};

constexpr int64_t bits_of(Storage storage) {
  switch (storage) {
    case Storage::kFloat32:
      return 32;
    case Storage::kFloat16:
      return 16;
    case Storage::kInt8:
    case Storage::kUint8:
      return 8;
    default:
      return 4;
  }
}

/// The sign bit of signed integer storage, or else 0. Flipping that bit adds its value to a two's
/// complement number, which lets signed and unsigned data share their code.
constexpr int32_t sign_bit_of(Storage storage) {
  return storage == Storage::kInt8 || storage == Storage::kInt4 ? 1 << (bits_of(storage) - 1) : 0;
}

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// Copies every `stride`th value. The compiler can vectorise the common strides once it sees them.
inline void copy_strided(const float* __restrict from, int64_t stride, int64_t count,
                         float* __restrict to) {
  const auto copy = [&](int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = from[i * step];
    }
  };
  if (stride == 1) {
    copy(1);
  } else if (stride == 2) {
    copy(2);
  } else {
    copy(stride);
  }
}

inline const uint8_t* Product::b_at(int64_t row, int64_t column) const {
  const int64_t bit = (row * shape.ldb + column) * bits_of(shape.b_storage);
  return static_cast<const uint8_t*>(operands.b) + bit / 8;
}

}  // namespace aneroid::kernels
