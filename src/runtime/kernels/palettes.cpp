// Products of a few rows with weights that index palettes of 16 or 64 values in fp16.
//
// A shuffle looks up one byte of 16 entries for a whole vector of codes, which costs far less than
// a gather. The values come out in an order that suits the shuffles, so the activations are put in
// that order once, and no weight is ever stored.
#include <algorithm>
#include <array>
#include <vector>

#include "runtime/kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/palettes.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
#if ANEROID_NATIVE_HALF
namespace {

using Bytes = hn::Repartition<uint8_t, Floats>;
using ByteVector = hn::Vec<Bytes>;

constexpr int64_t kBytes = 4 * kLanes;
/// The bytes that a shuffle chooses among.
constexpr int64_t kBlock = 16;
/// How far ahead the codes are fetched.
constexpr int64_t kAhead = 2048;

/// A vector holds one code from each of as many bundles: two codes in a byte, or four in three.
template <int Bits>
struct Bundle {
  static constexpr int64_t kCodes = Bits == 4 ? 2 : 4;
  static constexpr int64_t kSize = kCodes * Bits / 8;

  /// The bundle that a byte of the vector comes from: the one that starts at that byte, in one of
  /// kSize vectors in a row.
  static constexpr int64_t at(int64_t byte) {
    while (byte % kSize != 0) {
      byte += kBytes;
    }
    return byte / kSize;
  }
};

/// The low and the high bytes of a palette's entries, in tables of 16.
template <int Entries>
struct alignas(kBlock) Planes {
  uint8_t bytes[2][Entries];
};

/// A palette as the shuffles read it. Four bits of a code choose within a table, and two more
/// choose the table. Whichever four lie in one byte are taken, so it is held in both orders.
template <int Bits>
struct Tables {
  Planes<1 << Bits> by_low_bits;
  Planes<1 << Bits> by_high_bits;

  void fill(const uint8_t* halves) {
    for (int64_t code = 0; code < 1 << Bits; ++code) {
      for (int64_t plane = 0; plane < 2; ++plane) {
        by_low_bits.bytes[plane][code] = halves[2 * code + plane];
        if constexpr (Bits == 6) {
          by_high_bits.bytes[plane][code % 4 * kBlock + code / 4] = halves[2 * code + plane];
        }
      }
    }
  }
};

/// Shifts pairs of bytes, as x86 has no shift of single ones. Callers ignore what moves in.
template <int Left>
HWY_INLINE ByteVector shifted(ByteVector bytes) {
  const auto pairs = hn::BitCast(hn::Repartition<uint16_t, Floats>(), bytes);
  if constexpr (Left >= 0) {
    return hn::BitCast(Bytes(), hn::ShiftLeft<Left>(pairs));
  } else {
    return hn::BitCast(Bytes(), hn::ShiftRight<-Left>(pairs));
  }
}

HWY_INLINE ByteVector low_nibbles(ByteVector bytes) {
  return hn::And(bytes, hn::Set(Bytes(), 15));
}

HWY_INLINE ByteVector by_top_bit(ByteVector test, ByteVector set, ByteVector clear) {
  const hn::RebindToSigned<Bytes> d;
  return hn::BitCast(Bytes(), hn::IfNegativeThenElse(hn::BitCast(d, test), hn::BitCast(d, set),
                                                     hn::BitCast(d, clear)));
}

HWY_INLINE ByteVector look_up(const uint8_t* table, ByteVector places) {
  return hn::TableLookupBytes(hn::LoadDup128(Bytes(), table), places);
}

/// Adds the products of a vector of values, given as their two bytes, with as many activations.
HWY_INLINE void add_products(ByteVector low, ByteVector high, const float* x, Vector* sums) {
  const ByteVector joined[] = {hn::InterleaveLower(Bytes(), low, high),
                               hn::InterleaveUpper(Bytes(), low, high)};
  ANEROID_UNROLL for (int part = 0; part < 4; ++part) {
    const auto halves = part % 2 == 0 ? hn::LowerHalf(HalfBytes(), joined[part / 2])
                                      : hn::UpperHalf(HalfBytes(), joined[part / 2]);
    sums[part] = hn::MulAdd(hn::PromoteTo(Floats(), hn::BitCast(Halves(), halves)),
                            load(x + part * kLanes), sums[part]);
  }
}

/// The byte of a vector of codes that `add_products` pairs with activation `place`.
constexpr int64_t byte_for(int64_t place) {
  const int64_t within = place % (kBytes / 2);
  return within / 8 * kBlock + place / (kBytes / 2) * 8 + within % 8;
}

/// For 64 entries. The top two bits of `table` choose among the four tables.
HWY_INLINE void add_chosen(const Planes<64>& planes, ByteVector places, ByteVector table,
                           const float* x, Vector* sums) {
  const ByteVector odd = hn::Add(table, table);
  ByteVector found[2];
  ANEROID_UNROLL for (int plane = 0; plane < 2; ++plane) {
    const uint8_t* bytes = planes.bytes[plane];
    found[plane] =
        by_top_bit(table, by_top_bit(odd, look_up(bytes + 48, places), look_up(bytes + 32, places)),
                   by_top_bit(odd, look_up(bytes + 16, places), look_up(bytes, places)));
  }
  add_products(found[0], found[1], x, sums);
}

HWY_INLINE void add_bundles(const Tables<4>& tables, const uint8_t* codes, const float* x,
                            Vector* sums) {
  const ByteVector pairs = hn::LoadU(Bytes(), codes);
  const auto& planes = tables.by_low_bits.bytes;
  ANEROID_UNROLL for (int code = 0; code < 2; ++code) {
    const ByteVector places = low_nibbles(code == 0 ? pairs : shifted<-4>(pairs));
    add_products(look_up(planes[0], places), look_up(planes[1], places), x + code * kBytes, sums);
  }
}

/// Every third byte from `codes`, each at the place that it has in its own vector.
HWY_INLINE ByteVector every_third(const uint8_t* codes) {
  static constexpr auto kIsFirst = [] {
    std::array<uint8_t, 3 * kBytes> marks{};
    for (int64_t byte = 0; byte < 3 * kBytes; byte += 3) {
      marks[byte] = 0xFF;
    }
    return marks;
  }();
  ByteVector bytes = hn::LoadU(Bytes(), codes);
  ANEROID_UNROLL for (int64_t first = kBytes; first < 3 * kBytes; first += kBytes) {
    bytes =
        by_top_bit(hn::LoadU(Bytes(), &kIsFirst[first]), hn::LoadU(Bytes(), codes + first), bytes);
  }
  return bytes;
}

HWY_INLINE void add_bundles(const Tables<6>& tables, const uint8_t* codes, const float* x,
                            Vector* sums) {
  const ByteVector a = every_third(codes);
  const ByteVector b = every_third(codes + 1);
  const ByteVector c = every_third(codes + 2);
  add_chosen(tables.by_low_bits, low_nibbles(a), shifted<2>(a), x, sums);
  add_chosen(tables.by_high_bits, low_nibbles(b), a, x + kBytes, sums);
  add_chosen(tables.by_low_bits, low_nibbles(shifted<-4>(b)), shifted<6>(c), x + 2 * kBytes, sums);
  add_chosen(tables.by_low_bits, low_nibbles(shifted<-2>(c)), c, x + 3 * kBytes, sums);
}

template <int Bits>
constexpr int64_t kChunk = Bundle<Bits>::kCodes * kBytes;

/// Rows of A in the order of the products, each filled up with zeros to whole chunks.
template <int Bits>
std::vector<float> arrange_for(const Product& product) {
  using B = Bundle<Bits>;
  static constexpr auto kSources = [] {
    std::array<int32_t, kChunk<Bits>> sources{};
    for (int64_t i = 0; i < kChunk<Bits>; ++i) {
      sources[i] = B::at(byte_for(i % kBytes)) * B::kCodes + i / kBytes;
    }
    return sources;
  }();
  const int64_t k = product.shape.k;
  const int64_t length = divide_up(k, kChunk<Bits>) * kChunk<Bits>;
  std::vector<float> arranged(product.shape.m * length);
  for (int64_t row = 0; row < product.shape.m; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t source = i / kChunk<Bits> * kChunk<Bits> + kSources[i % kChunk<Bits>];
      arranged[row * length + i] = source < k ? product.operands.a[row * k + source] : 0;
    }
  }
  return arranged;
}

template <int Bits>
HWY_NOINLINE float dot_with_codes(const Tables<Bits>& tables, const uint8_t* codes, const float* x,
                                  int64_t length) {
  constexpr int64_t kStep = Bundle<Bits>::kSize * kBytes;
  Vector sums[] = {splat(0), splat(0), splat(0), splat(0)};
  for (int64_t i = 0; i < length; i += kChunk<Bits>, codes += kStep) {
    prefetch(codes + kAhead, kStep);
    add_bundles(tables, codes, x + i, sums);
  }
  return sum_of(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

template <int Bits>
void multiply_for(const Product& product, const Block& block, std::span<const float> activations) {
  const Weights& weights = *product.quantized;
  const int64_t length = std::ssize(activations) / product.shape.m;
  const Overreadable codes(product.b_at(0, 0), weights.n, weights.k * Bits / 8);
  Tables<Bits> tables;
  for (int64_t column = block.column_begin; column < block.column_end; ++column) {
    if (column == block.column_begin || column % weights.palette_n == 0) {
      tables.fill(weights.half_palettes + (2 * (column / weights.palette_n) << Bits));
    }
    float scale = 1;
    if (weights.scales != nullptr) {
      widen_from(weights.scales, weights.scale_storage, column / weights.block_n, 1, &scale);
    }
    for (int64_t row = block.row_begin; row < block.row_end; ++row) {
      const float dot =
          dot_with_codes(tables, codes.row(column), &activations[row * length], length);
      product.operands.c[row * product.shape.ldc + column] = dot * scale + product.bias_at(column);
    }
  }
}

}  // namespace

std::vector<float> arrange_for_palettes(const Product& product) {
  return (bits_of(product.shape.b_storage) == 4 ? arrange_for<4> : arrange_for<6>)(product);
}

void multiply_palettes(const Product& product, const Block& block,
                       std::span<const float> activations) {
  (bits_of(product.shape.b_storage) == 4 ? multiply_for<4> : multiply_for<6>)(product, block,
                                                                              activations);
}
#else
std::vector<float> arrange_for_palettes(const Product& /*product*/) {
  return {};
}

void multiply_palettes(const Product& /*product*/, const Block& /*block*/,
                       std::span<const float> /*activations*/) {}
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
  HWY_DYNAMIC_DISPATCH(multiply_palettes)(product_, block, activations_);
  product_.finish(block);
}

}  // namespace aneroid::kernels
#endif
