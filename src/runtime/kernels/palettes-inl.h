// Looks up a chunk of 4-bit or 6-bit codes in a palette of fp16 values, and multiplies.
//
// Each target has `Tables`, its form of a palette, and `add_chunk`, which adds a chunk's products
// to four sums. The values come out in the order that suits the lookups, which `code_for` gives.
#if defined(ANEROID_PALETTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANEROID_PALETTES_INL_H
#undef ANEROID_PALETTES_INL_H
#else
#define ANEROID_PALETTES_INL_H
#endif

#include <array>

#include "runtime/kernels/simd-inl.h"

#if ANEROID_NATIVE_HALF
HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE::palettes {

using Bytes = hn::Repartition<uint8_t, Floats>;
using ByteVector = hn::Vec<Bytes>;
using Pairs = hn::Repartition<uint16_t, Floats>;

constexpr int64_t kBytes = 4 * kLanes;
/// The codes that `add_chunk` takes.
template <int Bits>
constexpr int64_t kChunk = (Bits == 4 ? 2 : 4) * kBytes;

/// Codes come in bundles that take `size` units. If `size` vectors in a row are laid over each
/// other, each of their `units` places has the start of one bundle. Returns that one.
constexpr int64_t bundle_at(int64_t place, int64_t units, int64_t size) {
  while (place % size != 0) {
    place += units;
  }
  return place / size;
}

/// Adds the products of a vector of fp16 values with as many activations to two of `sums`.
HWY_INLINE void add_halves(ByteVector values, const float* x, Vector* sums) {
  sums[0] = hn::MulAdd(widened(hn::LowerHalf(HalfBytes(), values)), load(x), sums[0]);
  sums[1] = hn::MulAdd(widened(hn::UpperHalf(HalfBytes(), values)), load(x + kLanes), sums[1]);
}

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3
// One instruction looks up 16 floats, or 64 halves, by the low bits of each lane. Highway's
// lookups would need the other bits cleared. A bundle is eight codes, in 32 bits or in three
// times 16.

template <int Bits>
struct Tables;

template <>
struct Tables<4> {
  Vector values;

  void fill(const uint8_t* halves) { values = load_halves(halves); }
};

template <>
struct Tables<6> {
  ByteVector low;
  ByteVector high;

  void fill(const uint8_t* halves) {
    low = hn::LoadU(Bytes(), halves);
    high = hn::LoadU(Bytes(), halves + kBytes);
  }
};

/// The code of a chunk that meets activation `place`.
template <int Bits>
constexpr int64_t code_for(int64_t place) {
  constexpr int64_t kUnits = kChunk<Bits> / 8;
  return bundle_at(place % kUnits, kUnits, Bits == 4 ? 1 : 3) * 8 + place / kUnits;
}

HWY_INLINE void add_chunk(const Tables<4>& tables, const uint8_t* codes, const float* x,
                          Vector* sums) {
  const IntVector words = hn::BitCast(Ints(), load_floats(codes));
  ANEROID_UNROLL for (int code = 0; code < 8; ++code) {
    const Vector values{
        _mm512_permutexvar_ps(hn::ShiftRightSame(words, 4 * code).raw, tables.values.raw)};
    sums[code % 4] = hn::MulAdd(values, load(x + code * kLanes), sums[code % 4]);
  }
}

/// Pair `Part` of each bundle, at the place where that bundle starts.
template <int Part>
HWY_INLINE hn::Vec<Pairs> part_of_bundles(const uint8_t* codes) {
  constexpr uint32_t kEveryThird = 0x49249249;
  __m512i pairs = hn::LoadU(Bytes(), codes).raw;
  ANEROID_UNROLL for (int next = 1; next < 3; ++next) {
    pairs = _mm512_mask_blend_epi16(kEveryThird << (Part + next) % 3, pairs,
                                    hn::LoadU(Bytes(), codes + next * kBytes).raw);
  }
  return {Part == 0 ? pairs : _mm512_permutexvar_epi16(hn::Iota(Pairs(), Part).raw, pairs)};
}

HWY_INLINE void add_chunk(const Tables<6>& tables, const uint8_t* codes, const float* x,
                          Vector* sums) {
  const auto a = part_of_bundles<0>(codes);
  const auto b = part_of_bundles<1>(codes);
  const auto c = part_of_bundles<2>(codes);
  const hn::Vec<Pairs> places[] = {a,
                                   hn::ShiftRight<6>(a),
                                   hn::Or(hn::ShiftRight<12>(a), hn::ShiftLeft<4>(b)),
                                   hn::ShiftRight<2>(b),
                                   hn::ShiftRight<8>(b),
                                   hn::Or(hn::ShiftRight<14>(b), hn::ShiftLeft<2>(c)),
                                   hn::ShiftRight<4>(c),
                                   hn::ShiftRight<10>(c)};
  ANEROID_UNROLL for (int code = 0; code < 8; ++code) {
    const ByteVector values{
        _mm512_permutex2var_epi16(tables.low.raw, places[code].raw, tables.high.raw)};
    add_halves(values, x + 2 * code * kLanes, sums + code % 2 * 2);
  }
}
#else
// A shuffle looks up one byte of 16 entries for a whole vector of codes. A bundle is two codes in a
// byte, or four in three.

/// The bytes that a shuffle chooses among.
constexpr int64_t kBlock = 16;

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
  const auto pairs = hn::BitCast(Pairs(), bytes);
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
  add_halves(hn::InterleaveLower(Bytes(), low, high), x, sums);
  add_halves(hn::InterleaveUpper(Bytes(), low, high), x + 2 * kLanes, sums + 2);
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

HWY_INLINE void add_chunk(const Tables<4>& tables, const uint8_t* codes, const float* x,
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

HWY_INLINE void add_chunk(const Tables<6>& tables, const uint8_t* codes, const float* x,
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
constexpr int64_t code_for(int64_t place) {
  constexpr int64_t kCodes = kChunk<Bits> / kBytes;
  return bundle_at(byte_for(place % kBytes), kBytes, kCodes * Bits / 8) * kCodes + place / kBytes;
}
#endif

}  // namespace aneroid::kernels::HWY_NAMESPACE::palettes
HWY_AFTER_NAMESPACE();
#endif

#endif
