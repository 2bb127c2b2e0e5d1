// The blocked matrix product, after Goto and van de Geijn: a piece of B is packed to stay in the
// L2 cache, a strip of A in L1, and a tile of C in registers. Packing also widens and dequantises
// B, so one inner loop serves every storage and layout.
#include <algorithm>
#include <memory>

#include "runtime/kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/packed.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of B and a value of A must fit in the 16 or 32 vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
constexpr int64_t kMaxDepth = 512;
/// One cache line more than the depth, so that rows fall in different cache sets.
constexpr int64_t kRowStride = kMaxDepth + 16;
/// The rows that are transposed together.
constexpr int64_t kSquare = std::min<int64_t>(4, kLanes);
static_assert(kPackedColumns % kTileColumns == 0);

struct alignas(64) Scratch {
  float b[kPackedColumns * kMaxDepth];  ///< Panels of [depth, kTileColumns].
  float a[kTileRows * kRowStride];
  float decoded[kSquare * kRowStride];
  float edge[kTileRows * kTileColumns];
  float column_bias[kPackedColumns];
};

/// The stretch of the summed axis and the columns that are packed at one time.
struct Piece {
  int64_t start;
  int64_t depth;
  int64_t column;
  int64_t width;
};

/// Writes scale * (q - offset) for `count` integers q that are stored one to a byte.
HWY_INLINE void dequantize_bytes(const uint8_t* bytes, int64_t count, int32_t sign_bit, float scale,
                                 float offset, float* out) {
  const IntVector sign = hn::Set(Ints(), sign_bit);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto raw = hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<uint8_t, Ints>(), bytes + i));
    const Vector q = hn::ConvertTo(Floats(), hn::Sub(hn::Xor(raw, sign), sign));
    store(hn::Mul(hn::Sub(q, splat(offset)), splat(scale)), out + i);
  }
  for (; i < count; ++i) {
    out[i] = (static_cast<float>((bytes[i] ^ sign_bit) - sign_bit) - offset) * scale;
  }
}

void dequantize(const Product& product, int64_t row, int64_t start, int64_t count, float* out) {
  const Weights& weights = *product.quantized;
  const uint8_t* bytes = product.b_at(row, start);
  uint8_t nibbles[kMaxDepth + 2];
  if (bits_of(weights.storage) == 4) {
    const int64_t skipped = (row * weights.k + start) % 2;
    for (int64_t i = 0; i < divide_up(skipped + count, 2); ++i) {
      nibbles[2 * i] = bytes[i] & 0xF;
      nibbles[2 * i + 1] = bytes[i] >> 4;
    }
    bytes = nibbles + skipped;
  }
  const int32_t sign_bit = sign_bit_of(weights.storage);
  int64_t group = row / weights.block_n * (weights.k / weights.block_k) + start / weights.block_k;
  int64_t group_end = weights.block_k - start % weights.block_k;
  for (int64_t done = 0; done < count; done = group_end, group_end += weights.block_k, ++group) {
    dequantize_bytes(bytes + done, std::min(group_end, count) - done, sign_bit,
                     weights.scales[group], weights.offsets ? weights.offsets[group] : 0.0F,
                     out + done);
  }
}

/// Writes part of a stored row of B as floats.
HWY_INLINE void decode(const Product& product, int64_t row, int64_t start, int64_t count,
                       float* out) {
  if (product.quantized) {
    dequantize(product, row, start, count, out);
  } else if (product.shape.b_storage == Storage::kFloat16) {
    widen<Storage::kFloat16>(product.b_at(row, start), count, out);
  } else {
    widen<Storage::kFloat32>(product.b_at(row, start), count, out);
  }
}

/// Turns kSquare decoded rows into as many columns of a panel.
void transpose_into_panel(const float* rows, int64_t depth, float* panel) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> d;
  for (; i + 4 <= depth; i += 4) {
    const auto row0 = hn::Load(d, rows + i);
    const auto row1 = hn::Load(d, rows + i + kRowStride);
    const auto row2 = hn::Load(d, rows + i + 2 * kRowStride);
    const auto row3 = hn::Load(d, rows + i + 3 * kRowStride);
    const auto low02 = hn::InterleaveLower(d, row0, row2);
    const auto low13 = hn::InterleaveLower(d, row1, row3);
    const auto high02 = hn::InterleaveUpper(d, row0, row2);
    const auto high13 = hn::InterleaveUpper(d, row1, row3);
    hn::Store(hn::InterleaveLower(d, low02, low13), d, panel + i * kTileColumns);
    hn::Store(hn::InterleaveUpper(d, low02, low13), d, panel + (i + 1) * kTileColumns);
    hn::Store(hn::InterleaveLower(d, high02, high13), d, panel + (i + 2) * kTileColumns);
    hn::Store(hn::InterleaveUpper(d, high02, high13), d, panel + (i + 3) * kTileColumns);
  }
#endif
  for (; i < depth; ++i) {
    for (int64_t row = 0; row < kSquare; ++row) {
      panel[i * kTileColumns + row] = rows[row * kRowStride + i];
    }
  }
}

/// Asks for part of a stored row of B, which is too short for the processor to see coming.
HWY_INLINE void prefetch_b(const Product& product, int64_t row, int64_t start, int64_t count) {
  const uint8_t* bytes = product.b_at(row, start);
  for (int64_t i = 0; i < count * bits_of(product.shape.b_storage) / 8; i += kCacheLine) {
    __builtin_prefetch(bytes + i);
  }
}

void pack_transposed_b(const Product& product, const Piece& piece, Scratch& scratch) {
  const int64_t padded_width = divide_up(piece.width, kTileColumns) * kTileColumns;
  for (int64_t first = 0; first < padded_width; first += kSquare) {
    for (int64_t j = first; j < first + kSquare; ++j) {
      float* row = scratch.decoded + (j - first) * kRowStride;
      if (j + kSquare < piece.width) {
        prefetch_b(product, piece.column + j + kSquare, piece.start, piece.depth);
      }
      if (j < piece.width) {
        decode(product, piece.column + j, piece.start, piece.depth, row);
      } else {
        std::fill_n(row, piece.depth, 0.0F);
      }
    }
    const int64_t within = first % kTileColumns;
    transpose_into_panel(scratch.decoded, piece.depth,
                         scratch.b + (first - within) * piece.depth + within);
  }
}

void pack_plain_b(const Product& product, const Piece& piece, Scratch& scratch) {
  constexpr int64_t kRowsAhead = 8;
  float* row = scratch.decoded;
  std::fill_n(row, kPackedColumns, 0.0F);
  for (int64_t i = 0; i < piece.depth; ++i) {
    if (i + kRowsAhead < piece.depth) {
      prefetch_b(product, piece.start + i + kRowsAhead, piece.column, piece.width);
    }
    decode(product, piece.start + i, piece.column, piece.width, row);
    for (int64_t j = 0; j < piece.width; j += kTileColumns) {
      for (int64_t lane = 0; lane < kTileColumns; lane += kLanes) {
        store(load(row + j + lane), scratch.b + j * piece.depth + i * kTileColumns + lane);
      }
    }
  }
}

void pack_a(const Product& product, const Piece& piece, int64_t first, int64_t rows, float* out) {
  const float* a = product.operands.a;
  const int64_t lda = product.shape.lda;
  if (!product.shape.transpose_a) {
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(a + (first + row) * lda + piece.start, piece.depth, out + row * kRowStride);
    }
    return;
  }
  for (int64_t i = 0; i < piece.depth; ++i) {
    for (int64_t row = 0; row < rows; ++row) {
      out[row * kRowStride + i] = a[(piece.start + i) * lda + first + row];
    }
  }
}

/// Where a tile's sums go.
struct TileOutput {
  float* c;
  int64_t ldc;
  const float* row_bias;     ///< Null once C holds partial sums, which are then added instead.
  const float* column_bias;  ///< Read only with `row_bias`.
};

template <int Rows>
HWY_NOINLINE void multiply_tile(const float* a, const float* b, int64_t depth,
                                const TileOutput& output) {
  Vector sums[Rows][kTileVectors];
  ANEROID_UNROLL for (int row = 0; row < Rows; ++row) {
    __builtin_prefetch(output.c + row * output.ldc);
    __builtin_prefetch(output.c + row * output.ldc + kTileColumns - 1);
    ANEROID_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      sums[row][v] = splat(0);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < depth; ++i) {
    ANEROID_UNROLL for (int row = 0; row < Rows; ++row) {
      const Vector factor = splat(a[row * kRowStride + i]);
      ANEROID_UNROLL for (int v = 0; v < kTileVectors; ++v) {
        sums[row][v] = hn::MulAdd(factor, load(b + i * kTileColumns + v * kLanes), sums[row][v]);
      }
    }
  }
  const auto [c, ldc, row_bias, column_bias] = output;
  ANEROID_UNROLL for (int row = 0; row < Rows; ++row) {
    ANEROID_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      float* out = c + row * ldc + v * kLanes;
      const Vector base =
          row_bias ? hn::Add(splat(row_bias[row]), load(column_bias + v * kLanes)) : load(out);
      store(hn::Add(base, sums[row][v]), out);
    }
  }
}

void copy_tile(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(from + row * from_stride, columns, to + row * to_stride);
  }
}

/// Multiplies up to kTileRows rows of A by the packed piece of B.
void multiply_strip(const Product& product, const Piece& piece, int64_t first, int64_t rows,
                    Scratch& scratch) {
  static constexpr decltype(&multiply_tile<1>) kByRows[kTileRows] = {
      multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
      multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};
  static constexpr float kNoBias[kTileRows] = {};
  const float* row_bias = nullptr;
  if (piece.start == 0) {
    row_bias = product.operands.row_bias ? product.operands.row_bias + first : kNoBias;
  }
  pack_a(product, piece, first, rows, scratch.a);
  const int64_t ldc = product.shape.ldc;
  for (int64_t j = 0; j < piece.width; j += kTileColumns) {
    float* c = product.operands.c + first * ldc + piece.column + j;
    const float* panel = scratch.b + j * piece.depth;
    const float* column_bias = scratch.column_bias + j;
    const int64_t columns = piece.width - j;
    if (columns >= kTileColumns) {
      kByRows[rows - 1](scratch.a, panel, piece.depth, {c, ldc, row_bias, column_bias});
      continue;
    }
    if (piece.start != 0) {
      copy_tile(c, ldc, scratch.edge, kTileColumns, rows, columns);
    }
    kByRows[rows - 1](scratch.a, panel, piece.depth,
                      {scratch.edge, kTileColumns, row_bias, column_bias});
    copy_tile(scratch.edge, kTileColumns, c, ldc, rows, columns);
  }
}

}  // namespace

void packed(const Product& product, const Block& block) {
  thread_local std::unique_ptr<Scratch> owner;
  if (!owner) {
    owner = std::make_unique<Scratch>();
  }
  Scratch& scratch = *owner;
  const int64_t k = product.shape.k;
  // Even steps avoid a short last one, and a multiple of 32 keeps most weight groups whole.
  const int64_t step = divide_up(k, divide_up(k, kMaxDepth) * 32) * 32;
  for (int64_t column = block.column_begin; column < block.column_end; column += kPackedColumns) {
    const int64_t width = std::min(kPackedColumns, block.column_end - column);
    std::fill_n(scratch.column_bias, kPackedColumns, 0.0F);
    if (product.operands.column_bias) {
      std::copy_n(product.operands.column_bias + column, width, scratch.column_bias);
    }
    for (int64_t start = 0; start < k; start += step) {
      const Piece piece{start, std::min(step, k - start), column, width};
      (product.shape.transpose_b ? pack_transposed_b : pack_plain_b)(product, piece, scratch);
      for (int64_t row = block.row_begin; row < block.row_end; row += kTileRows) {
        multiply_strip(product, piece, row, std::min<int64_t>(kTileRows, block.row_end - row),
                       scratch);
      }
    }
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(packed);

void multiply_packed(const Product& product, const Block& block) {
  HWY_DYNAMIC_DISPATCH(packed)(product, block);
}

}  // namespace aneroid::kernels
#endif
