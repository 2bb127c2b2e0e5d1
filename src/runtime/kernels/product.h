#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/tasks.h"

// The single-threaded routines behind matmul.h. Each sums an element of C in an order that does
// not depend on the block that holds it, if blocks start at multiples of kPanelColumns.

namespace aneroid::kernels {

/// C[m, n] = A[m, k] * B[k, n] + bias.
struct Product {
  MatmulShape shape;  ///< With every leading dimension filled in.
  MatmulOperands operands;
  const Weights* quantized = nullptr;  ///< Describes B if it holds integers.

  /// The bytes of B from column `column` of stored row `row`.
  const uint8_t* b_at(int64_t row, int64_t column) const {
    const int64_t bit = (row * shape.ldb + column) * bits_of(shape.b_storage);
    return static_cast<const uint8_t*>(operands.b) + bit / 8;
  }

  float bias_at(int64_t column) const {
    return operands.bias != nullptr ? operands.bias[column] : 0.0F;
  }

  void finish(const Block& block) const { operands.epilogue.finish(block, operands.c, shape.ldc); }
};

/// A multiple of the width of a packed panel on every target.
constexpr int64_t kPanelColumns = 64;

/// Writes the bias alone.
void fill_with_bias(const Product& product, const Block& block);

/// Writes these columns of B where a PackedMatrix that starts at `packed` has them.
void pack_columns(const Product& product, int64_t begin, int64_t end, float* packed);

/// Any product with k > 0. Unless B is packed, it is copied piece by piece to suit the caches.
void multiply_packed(const Product& product, const Block& block);

/// For few rows, with B transposed: dot products with B's rows, in place if they hold floats.
void multiply_by_dots(const Product& product, const Block& block);

/// For few rows, with floating-point B not transposed: weighted sums of B's rows, read in place.
void multiply_by_rows(const Product& product, const Block& block);

/// Rows that a routine may read some way past their end: in place, or the last from a copy.
class Overreadable {
 public:
  static constexpr int64_t kMargin = 256;

  Overreadable(const uint8_t* data, int64_t rows, int64_t row_size)
      : data_(data),
        row_size_(row_size),
        first_copied_(std::max<int64_t>(rows - divide_up(kMargin, row_size), 0)),
        copy_(data + first_copied_ * row_size, data + rows * row_size) {
    copy_.resize(copy_.size() + kMargin);
  }

  const uint8_t* row(int64_t index) const {
    return index < first_copied_ ? data_ + index * row_size_
                                 : copy_.data() + (index - first_copied_) * row_size_;
  }

 private:
  const uint8_t* data_;
  int64_t row_size_;
  int64_t first_copied_;
  std::vector<uint8_t> copy_;
};

/// For few rows and B in palettes. Rearranges A to suit the way that the values are looked up.
class PaletteDots {
 public:
  /// `product` must outlive this object.
  explicit PaletteDots(const Product& product);

  /// False if B's layout or the processor rules this method out.
  bool applies() const { return activations_ != nullptr; }

  void multiply(const Block& block) const;

 private:
  const Product& product_;
  std::shared_ptr<uint8_t> activations_;
};

/// For few rows and quantised B. Rearranges A to suit the way that B's integers are packed.
class QuantizedDots {
 public:
  /// `product` must outlive this object.
  explicit QuantizedDots(const Product& product);

  /// False if B's layout or a non-finite value in A rules this method out.
  bool applies() const { return activations_ != nullptr; }

  void multiply(const Block& block) const;

 private:
  const Product& product_;
  std::shared_ptr<uint8_t> activations_;
  std::vector<int32_t> groups_;
};

/// The sign bit of signed integer storage, or else 0. Flipping that bit adds its value to a two's
/// complement number, which lets signed and unsigned data share their code.
constexpr int32_t sign_bit_of(Storage storage) {
  return storage == Storage::kInt8 || storage == Storage::kInt4 ? 1 << (bits_of(storage) - 1) : 0;
}

}  // namespace aneroid::kernels
