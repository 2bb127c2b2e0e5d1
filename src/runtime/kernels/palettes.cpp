// Products of a few rows with weights that index palettes of 16 or 64 values in fp16.
//
// The activations are put once in the order in which the values are looked up, so no weight is
// ever stored.
#include <algorithm>
#include <array>

#include "runtime/kernels/product.h"
#include "support/buffer_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/palettes.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/palettes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
#if ANEROID_NATIVE_HALF
namespace {

using palettes::kChunk;

/// The rows of weights that are read side by side, which memory serves faster than one. Only
/// AVX-512 has the registers for it, and looks up fast enough to gain.
constexpr int kStreams = kLanes == 16 ? 4 : 1;
/// How far ahead each is fetched, in bytes.
constexpr int64_t kAhead = 2048;

/// The length of a row of A, once it is filled up with zeros to whole chunks.
template <int Bits>
int64_t padded_length(const Product& product) {
  return divide_up(product.shape.k, kChunk<Bits>) * kChunk<Bits>;
}

/// Rows of A in the order of the products.
template <int Bits>
std::shared_ptr<uint8_t> arrange_for(const Product& product) {
  static constexpr auto kSources = [] {
    std::array<int32_t, kChunk<Bits>> sources{};
    for (int64_t i = 0; i < kChunk<Bits>; ++i) {
      sources[i] = palettes::code_for<Bits>(i);
    }
    return sources;
  }();
  const int64_t k = product.shape.k;
  const int64_t length = padded_length<Bits>(product);
  std::shared_ptr<uint8_t> memory = allocate_buffer(product.shape.m * length * sizeof(float));
  auto* arranged = reinterpret_cast<float*>(memory.get());
  for (int64_t row = 0; row < product.shape.m; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t source = i / kChunk<Bits> * kChunk<Bits> + kSources[i % kChunk<Bits>];
      arranged[row * length + i] = source < k ? product.operands.a[row * k + source] : 0;
    }
  }
  return memory;
}

/// Walks over the rows of the weights, with the palette and the scale of each.
template <int Bits>
struct Stream {
  palettes::Tables<Bits> tables;
  const uint8_t* codes = nullptr;
  int64_t column = 0;
  int64_t palette_end = 0;
  float scale = 1;

  /// `next` must not be before the present column.
  void move_to(int64_t next, const Weights& weights, const Overreadable& rows) {
    column = next;
    codes = rows.row(column);
    if (weights.scales != nullptr) {
      widen_from(weights.scales, weights.scale_storage, column / weights.block_n, 1, &scale);
    }
    if (column >= palette_end) {
      const int64_t palette = column / weights.palette_n;
      const uint8_t* halves = weights.half_palettes + (2 * palette << Bits);
      tables.fill(halves);
      prefetch(halves + (2 << Bits), 2 << Bits);
      palette_end = (palette + 1) * weights.palette_n;
    }
  }
};

template <int Bits>
HWY_NOINLINE void dot_with_codes(const Stream<Bits>* streams, const float* x, int64_t length,
                                 float* dots) {
  constexpr int64_t kStep = kChunk<Bits> * Bits / 8;
  Vector sums[kStreams][4];
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    sums[s][0] = sums[s][1] = sums[s][2] = sums[s][3] = splat(0);
  }
  for (int64_t i = 0, byte = 0; i < length; i += kChunk<Bits>, byte += kStep) {
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      prefetch(streams[s].codes + byte + kAhead, kStep);
      palettes::add_chunk(streams[s].tables, streams[s].codes + byte, x + i, sums[s]);
    }
  }
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    dots[s] = sum_of(hn::Add(hn::Add(sums[s][0], sums[s][1]), hn::Add(sums[s][2], sums[s][3])));
  }
}

template <int Bits>
void multiply_for(const Product& product, const Block& block, const float* activations) {
  const Weights& weights = *product.quantized;
  const int64_t length = padded_length<Bits>(product);
  const Overreadable codes(product.b_at(0, 0), weights.n, weights.k * Bits / 8);
  Stream<Bits> streams[kStreams];
  const int64_t run = divide_up(block.column_end - block.column_begin, kStreams);
  for (int64_t first = block.column_begin; first < block.column_begin + run; ++first) {
    for (int s = 0; s < kStreams; ++s) {
      streams[s].move_to(std::min(first + s * run, block.column_end - 1), weights, codes);
    }
    for (int64_t row = block.row_begin; row < block.row_end; ++row) {
      float dots[kStreams];
      dot_with_codes(streams, &activations[row * length], length, dots);
      for (int s = 0; s < kStreams; ++s) {
        const int64_t column = streams[s].column;
        product.operands.c[row * product.shape.ldc + column] =
            dots[s] * streams[s].scale + product.bias_at(column);
      }
    }
  }
}

}  // namespace

std::shared_ptr<uint8_t> arrange_for_palettes(const Product& product) {
  return (bits_of(product.shape.b_storage) == 4 ? arrange_for<4> : arrange_for<6>)(product);
}

void multiply_palettes(const Product& product, const Block& block, const float* activations) {
  (bits_of(product.shape.b_storage) == 4 ? multiply_for<4> : multiply_for<6>)(product, block,
                                                                              activations);
}
#else
std::shared_ptr<uint8_t> arrange_for_palettes(const Product& /*product*/) {
  return {};
}

void multiply_palettes(const Product& /*product*/, const Block& /*block*/,
                       const float* /*activations*/) {}
#endif

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(arrange_for_palettes);
HWY_EXPORT(multiply_palettes);

PaletteDots::PaletteDots(const Product& product) : product_(product) {
  const Weights& weights = *product.quantized;
  const int64_t bits = bits_of(weights.storage);
  const bool has_row_scales =
      weights.scales == nullptr || (weights.block_k == weights.k && weights.offsets == nullptr);
  if (weights.half_palettes != nullptr && (bits == 4 || bits == 6) && weights.k * bits % 8 == 0 &&
      has_row_scales) {
    activations_ = HWY_DYNAMIC_DISPATCH(arrange_for_palettes)(product);
  }
}

void PaletteDots::multiply(const Block& block) const {
  HWY_DYNAMIC_DISPATCH(multiply_palettes)(product_, block,
                                          reinterpret_cast<const float*>(activations_.get()));
  product_.finish(block);
}

}  // namespace aneroid::kernels
#endif
