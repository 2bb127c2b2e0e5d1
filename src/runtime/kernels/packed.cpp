// The blocked matrix product, after Goto and van de Geijn: a panel of B is packed to stay in the L2
// cache, and a tile of C stays in registers. A is read in place. Packing also widens and
// dequantises B, so one inner loop serves every storage and layout.
#include <algorithm>
#include <memory>
#include <vector>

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
static_assert(kPanelColumns % kTileColumns == 0);

constexpr int64_t kMaxDepth = 1024;
/// One cache line more than the depth, so that rows fall in different cache sets.
constexpr int64_t kRowStride = kMaxDepth + 16;
/// The rows that are transposed together.
constexpr int64_t kSquare = std::min<int64_t>(4, kLanes);

struct alignas(64) Scratch {
  float panel[kMaxDepth * kTileColumns];
  float decoded[kLanes * kRowStride];
  int32_t words[kMaxDepth / 4 * kTileColumns];
  float scales[(kMaxDepth / 4 + 1) * kTileColumns];
  float offsets[(kMaxDepth / 4 + 1) * kTileColumns];
  float edge[kTileRows * kTileColumns];
  float bias[kTileColumns];
  std::vector<Segment> segments;
};

Scratch& own_scratch() {
  thread_local const std::unique_ptr<Scratch> scratch = std::make_unique<Scratch>();
  return *scratch;
}

/// A part of B that is packed as `depth` rows of whole vectors.
struct Panel {
  int64_t start;
  int64_t depth;
  int64_t column;
  int64_t width;

  int64_t stride() const { return divide_up(width, kLanes) * kLanes; }
};

/// Writes part of a stored row of B as floats.
HWY_INLINE void read_b(const Product& product, int64_t row, int64_t start, int64_t count,
                       float* out) {
  if (product.quantized != nullptr) {
    decode(*product.quantized, row, start, count, out);
  } else {
    widen_from(product.b_at(row, start), product.shape.b_storage, 0, count, out);
  }
}

/// Asks for part of a stored row of B, which is too short for the processor to see coming.
HWY_INLINE void prefetch_b(const Product& product, int64_t row, int64_t start, int64_t count) {
  prefetch(product.b_at(row, start), count * bits_of(product.shape.b_storage) / 8);
}

/// Turns kLanes decoded rows into as many columns of a panel.
void transpose_into(const float* decoded, int64_t depth, float* out, int64_t stride) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, kSquare> d;
  for (; i + kSquare <= depth; i += kSquare) {
    ANEROID_UNROLL for (int64_t first = 0; first < kLanes; first += kSquare) {
      const float* rows = decoded + first * kRowStride + i;
      const auto row0 = hn::Load(d, rows);
      const auto row1 = hn::Load(d, rows + kRowStride);
      const auto row2 = hn::Load(d, rows + 2 * kRowStride);
      const auto row3 = hn::Load(d, rows + 3 * kRowStride);
      const auto low02 = hn::InterleaveLower(d, row0, row2);
      const auto low13 = hn::InterleaveLower(d, row1, row3);
      const auto high02 = hn::InterleaveUpper(d, row0, row2);
      const auto high13 = hn::InterleaveUpper(d, row1, row3);
      float* columns = out + i * stride + first;
      hn::Store(hn::InterleaveLower(d, low02, low13), d, columns);
      hn::Store(hn::InterleaveUpper(d, low02, low13), d, columns + stride);
      hn::Store(hn::InterleaveLower(d, high02, high13), d, columns + 2 * stride);
      hn::Store(hn::InterleaveUpper(d, high02, high13), d, columns + 3 * stride);
    }
  }
#endif
  for (; i < depth; ++i) {
    for (int64_t row = 0; row < kLanes; ++row) {
      out[i * stride + row] = decoded[row * kRowStride + i];
    }
  }
}

void pack_transposed(const Product& product, const Panel& panel, float* decoded, float* out) {
  for (int64_t first = 0; first < panel.width; first += kLanes) {
    for (int64_t j = first; j < first + kLanes; ++j) {
      float* row = decoded + (j - first) * kRowStride;
      if (j + kSquare < panel.width) {
        prefetch_b(product, panel.column + j + kSquare, panel.start, panel.depth);
      }
      if (j < panel.width) {
        read_b(product, panel.column + j, panel.start, panel.depth, row);
      } else {
        std::fill_n(row, panel.depth, 0.0F);
      }
    }
    transpose_into(decoded, panel.depth, out + first, panel.stride());
  }
}

/// Whether every word of 32 bits in the panel holds whole integers of one row and one group.
bool has_whole_words(const Product& product, const Panel& panel) {
  const Weights* weights = product.quantized;
  const int64_t bits = bits_of(product.shape.b_storage);
  return weights != nullptr && weights->palettes == nullptr && (bits == 4 || bits == 8) &&
         panel.width == kTileColumns && weights->block_k * bits % 32 == 0;
}

/// Writes `count` scales or offsets of each of the panel's columns side by side.
void transpose_groups(const Weights& weights, const void* values, const Panel& panel, int64_t count,
                      float* out) {
  float own[kMaxDepth / 4 + 1];
  for (int64_t j = 0; j < kTileColumns; ++j) {
    const int64_t row = (panel.column + j) / weights.block_n * (weights.k / weights.block_k);
    widen_from(values, weights.scale_storage, row + panel.start / weights.block_k, count, own);
    for (int64_t group = 0; group < count; ++group) {
      out[group * kTileColumns + j] = own[group];
    }
  }
}

/// Transposes the integers while several are still in one word, and only then decodes them.
template <int Bits, bool HasOffsets>
void pack_words(const Product& product, const Panel& panel, Scratch& scratch, float* out) {
  constexpr int kFields = 32 / Bits;
  constexpr uint32_t kField = (1U << Bits) - 1;
  const Weights& weights = *product.quantized;
  const int64_t count = panel.depth / kFields;
  for (int64_t j = 0; j < kTileColumns; ++j) {
    const uint8_t* row = product.b_at(panel.column + j, panel.start);
    // The next panel goes on in this row, or starts the row that is a panel's width further on.
    const bool is_last = panel.start + panel.depth == weights.k;
    prefetch(is_last ? product.b_at(panel.column + j + kTileColumns, 0) : row + 4 * count,
             4 * count);
    for (int64_t word = 0; word < count; ++word) {
      scratch.words[word * kTileColumns + j] = read<int32_t>(row + 4 * word);
    }
  }
  const int64_t first = panel.start % weights.block_k;
  const int64_t groups = divide_up(first + panel.depth, weights.block_k);
  transpose_groups(weights, weights.scales, panel, groups, scratch.scales);
  if constexpr (HasOffsets) {
    transpose_groups(weights, weights.offsets, panel, groups, scratch.offsets);
  }
  const int32_t sign_bit = sign_bit_of(weights.storage);
  const IntVector signs = hn::Set(Ints(), static_cast<int32_t>(~0U / kField * sign_bit));
  for (int64_t word = 0, group = 0, left = weights.block_k - first; word < count; ++word) {
    ANEROID_UNROLL for (int64_t j = 0; j < kTileColumns; j += kLanes) {
      IntVector codes = hn::Xor(hn::Load(Ints(), scratch.words + word * kTileColumns + j), signs);
      const Vector scale = load(scratch.scales + group * kTileColumns + j);
      const Vector offset =
          hn::Add(splat(sign_bit),
                  HasOffsets ? load(scratch.offsets + group * kTileColumns + j) : splat(0));
      ANEROID_UNROLL for (int field = 0; field < kFields; ++field) {
        const Vector q = hn::ConvertTo(Floats(), hn::And(codes, hn::Set(Ints(), kField)));
        store(hn::Mul(hn::Sub(q, offset), scale),
              out + (word * kFields + field) * kTileColumns + j);
        codes = hn::ShiftRight<Bits>(codes);
      }
    }
    left -= kFields;
    if (left == 0) {
      left = weights.block_k;
      ++group;
    }
  }
}

void pack(const Product& product, const Panel& panel, Scratch& scratch, float* out) {
  if (has_whole_words(product, panel)) {
    constexpr decltype(&pack_words<4, false>) kRoutines[2][2] = {
        {pack_words<4, false>, pack_words<4, true>}, {pack_words<8, false>, pack_words<8, true>}};
    kRoutines[bits_of(product.shape.b_storage) / 8][product.quantized->offsets != nullptr ? 1 : 0](
        product, panel, scratch, out);
    return;
  }
  if (product.shape.transpose_b) {
    pack_transposed(product, panel, scratch.decoded, out);
    return;
  }
  constexpr int64_t kRowsAhead = 16;
  if (product.shape.b_storage == Storage::kFloat32 && panel.width == kTileColumns) {
    const int64_t pitch = product.shape.ldb * sizeof(float);
    const uint8_t* row = product.b_at(panel.start, panel.column);
    for (int64_t i = 0; i < panel.depth; ++i, row += pitch) {
      prefetch(row + kRowsAhead * pitch, sizeof(float) * kTileColumns);
      widen<Storage::kFloat32>(row, kTileColumns, out + i * kTileColumns);
    }
    return;
  }
  for (int64_t i = 0; i < panel.depth; ++i, out += panel.stride()) {
    if (i + kRowsAhead < panel.depth) {
      prefetch_b(product, panel.start + i + kRowsAhead, panel.column, panel.width);
    }
    store(splat(0), out + panel.stride() - kLanes);
    read_b(product, panel.start + i, panel.column, panel.width, out);
  }
}

/// What one tile of C is made from, and where it goes.
struct Tile {
  const float* a[kTileRows];
  std::span<const Segment> segments;
  const float* b;
  /// What the sums start from: rows `initial_stride` apart.
  const float* initial;
  int64_t initial_stride;
  float* c;
  int64_t ldc;
  /// Memory to fetch meanwhile, a vector for each step along the depth.
  const float* ahead;
  Limits limits;
};

template <int Rows, int Vectors, bool Fetches = false>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  Vector sums[Rows][Vectors];
  ANEROID_UNROLL for (int row = 0; row < Rows; ++row) {
    ANEROID_UNROLL for (int v = 0; v < Vectors; ++v) {
      if (v * sizeof(Vector) % kCacheLine == 0) {
        __builtin_prefetch(tile.c + row * tile.ldc + v * kLanes, 1);
      }
      sums[row][v] = splat(0);
    }
  }
  const float* b = tile.b;
  [[maybe_unused]] const float* ahead = tile.ahead;
  for (const auto [offset, length] : tile.segments) {
#pragma GCC unroll 4
    for (int64_t i = offset; i < offset + length; ++i, b += Vectors * kLanes) {
      if constexpr (Fetches) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += kLanes;
      }
      ANEROID_UNROLL for (int row = 0; row < Rows; ++row) {
        const Vector factor = splat(tile.a[row][i]);
        ANEROID_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[row][v] = hn::MulAdd(factor, load(b + v * kLanes), sums[row][v]);
        }
      }
    }
  }
  const float* initial = tile.initial;
  float* c = tile.c;
  const int64_t initial_stride = tile.initial_stride;
  const int64_t ldc = tile.ldc;
  const Limits limits = tile.limits;
  ANEROID_UNROLL for (int row = 0; row < Rows; ++row, initial += initial_stride, c += ldc) {
    ANEROID_UNROLL for (int v = 0; v < Vectors; ++v) {
      store(limited(hn::Add(load(initial + v * kLanes), sums[row][v]), limits), c + v * kLanes);
    }
  }
}

using TileRoutine = void (*)(const Tile&);

template <int Rows>
TileRoutine routine_for(int64_t vectors) {
  static constexpr TileRoutine kByVectors[] = {multiply_tile<Rows, 1>, multiply_tile<Rows, 2>,
                                               multiply_tile<Rows, std::min(3, kTileVectors)>,
                                               multiply_tile<Rows, kTileVectors>};
  return kByVectors[vectors - 1];
}

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const int64_t count = std::min(kLanes, columns - j);
      store_first(load_first(from + row * from_stride + j, count), to + row * to_stride + j, count);
    }
  }
}

/// Computes a tile that is not whole. Its sums pass through a buffer that is.
void multiply_edge(Tile tile, int64_t rows, const Panel& panel, float* buffer) {
  float* c = tile.c;
  const int64_t ldc = tile.ldc;
  if (panel.start != 0) {
    copy_rows(c, ldc, buffer, kTileColumns, rows, panel.width);
    tile.initial = buffer;
    tile.initial_stride = kTileColumns;
  }
  tile.c = buffer;
  tile.ldc = kTileColumns;
  const int64_t vectors = panel.stride() / kLanes;
  (rows <= 2 ? routine_for<2> : (rows <= 4 ? routine_for<4> : routine_for<6>))(vectors)(tile);
  copy_rows(buffer, kTileColumns, c, ldc, rows, panel.width);
}

/// The parts of a row of A that meet a panel.
void list_segments(const Product& product, const Panel& panel, std::vector<Segment>& segments) {
  segments.clear();
  if (product.operands.patches == nullptr) {
    segments.push_back({panel.start, panel.depth});
    return;
  }
  int64_t place = 0;
  for (const Segment& whole : product.operands.patches->segments) {
    const int64_t begin = std::max(place, panel.start);
    const int64_t end = std::min(place + whole.length, panel.start + panel.depth);
    if (begin < end) {
      segments.push_back({whole.offset + begin - place, end - begin});
    }
    place += whole.length;
  }
}

/// Asks for what the stages will read, such as a residual, while the tile is being summed.
HWY_INLINE void prefetch_operands(const Epilogue& epilogue, const Block& block) {
  for (const Stage& stage : epilogue.stages) {
    if (stage.operand.row_stride != 0 && !stage.operand.repeats_in_row) {
      for (int64_t row = block.row_begin; row < block.row_end; ++row) {
        prefetch(stage.operand.at(epilogue.row + row, epilogue.column + block.column_begin),
                 (block.column_end - block.column_begin) * sizeof(float));
      }
    }
  }
}

/// Multiplies the block's rows of A by one panel. `next` is the panel that is to follow it.
void multiply_panel(const Product& product, const Block block, const Panel panel, const float* b,
                    const float* next, Scratch& scratch) {
  const MatmulOperands& operands = product.operands;
  const int64_t ldc = product.shape.ldc;
  const int64_t lda = product.shape.lda;
  const float* a = operands.a;
  const int64_t* starts = operands.patches != nullptr ? operands.patches->starts.data() : nullptr;
  const bool is_first = panel.start == 0;
  const TileRoutine whole_tile = routine_for<kTileRows>(panel.stride() / kLanes);
  list_segments(product, panel, scratch.segments);
  Tile tile{.segments = scratch.segments, .b = b, .initial_stride = is_first ? 0 : ldc, .ldc = ldc};
  Epilogue epilogue = panel.start + panel.depth == product.shape.k ? operands.epilogue : Epilogue{};
  tile.limits = epilogue.take_limits();
  for (int64_t first = block.row_begin, index = 0; first < block.row_end;
       first += kTileRows, ++index) {
    const int64_t rows = std::min<int64_t>(kTileRows, block.row_end - first);
    ANEROID_UNROLL for (int64_t i = 0; i < kTileRows; ++i) {
      const int64_t row = first + std::min(i, rows - 1);
      tile.a[i] = a + (starts != nullptr ? starts[row] : row * lda);
    }
    tile.c = operands.c + first * ldc + panel.column;
    tile.initial = is_first ? scratch.bias : tile.c;
    const Block result{first, first + rows, panel.column, panel.column + panel.width};
    prefetch_operands(epilogue, result);
    if (rows == kTileRows && panel.width == kTileColumns && index < kTileVectors && next != b) {
      tile.ahead = next + index * panel.depth * kLanes;
      multiply_tile<kTileRows, kTileVectors, true>(tile);
    } else if (rows == kTileRows && panel.width == panel.stride()) {
      whole_tile(tile);
    } else {
      multiply_edge(tile, rows, panel, scratch.edge);
    }
    epilogue.finish(result, operands.c, ldc);
  }
}

/// Even steps avoid a short last one, and a multiple of 32 keeps most groups of weights whole.
int64_t depth_step(int64_t k) {
  return divide_up(k, divide_up(k, kMaxDepth) * 32) * 32;
}

}  // namespace

void pack_whole(const Product& product, int64_t begin, int64_t end, float* packed) {
  const int64_t k = product.shape.k;
  for (int64_t column = begin; column < end; column += kTileColumns) {
    for (int64_t start = 0; start < k; start += kMaxDepth) {
      const Panel panel{start, std::min(kMaxDepth, k - start), column,
                        std::min(kTileColumns, end - column)};
      pack(product, panel, own_scratch(), packed + column * k + start * panel.stride());
    }
  }
}

void by_panels(const Product& product, const Block& block) {
  Scratch& scratch = own_scratch();
  const int64_t k = product.shape.k;
  const int64_t step = depth_step(k);
  for (int64_t column = block.column_begin; column < block.column_end; column += kTileColumns) {
    const int64_t width = std::min(kTileColumns, block.column_end - column);
    std::fill_n(scratch.bias, kTileColumns, 0.0F);
    if (product.operands.bias != nullptr) {
      std::copy_n(product.operands.bias + column, width, scratch.bias);
    }
    for (int64_t start = 0; start < k; start += step) {
      const Panel panel{start, std::min(step, k - start), column, width};
      if (product.operands.packed == nullptr) {
        pack(product, panel, scratch, scratch.panel);
        multiply_panel(product, block, panel, scratch.panel, scratch.panel, scratch);
        continue;
      }
      const float* b = product.operands.packed->data() + column * k + start * panel.stride();
      const bool is_last = column + width == block.column_end && start + step >= k;
      multiply_panel(product, block, panel, b, is_last ? b : b + panel.depth * panel.stride(),
                     scratch);
    }
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(pack_whole);
HWY_EXPORT(by_panels);

void pack_columns(const Product& product, int64_t begin, int64_t end, float* packed) {
  HWY_DYNAMIC_DISPATCH(pack_whole)(product, begin, end, packed);
}

void multiply_packed(const Product& product, const Block& block) {
  HWY_DYNAMIC_DISPATCH(by_panels)(product, block);
}

}  // namespace aneroid::kernels
#endif
