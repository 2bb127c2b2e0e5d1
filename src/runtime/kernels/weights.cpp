#include "runtime/kernels/weights.h"

#include <algorithm>

#include "runtime/kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/weights.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.
#include <cstring>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// The integers that are unpacked at a time.
constexpr int64_t kPiece = 1024;

/// Gives codes a byte each, eight at a time, by spreading halves apart three times. Returns how
/// many it did: it leaves the last, since each load takes eight bytes.
template <int Bits>
HWY_INLINE int64_t spread(const uint8_t* data, int64_t count, uint8_t* __restrict out) {
  constexpr uint64_t kFours = (uint64_t{1} << 4 * Bits) - 1;
  constexpr uint64_t kTwos = ((1U << 2 * Bits) - 1) * 0x0000000100000001;
  constexpr uint64_t kOnes = ((1U << Bits) - 1) * 0x0001000100010001;
  const int64_t words = std::max<int64_t>((count * Bits / 8 - 8 + Bits) / Bits, 0);
  // Two loops, of which the compiler can do the second in vectors.
  for (int64_t i = 0; i < words; ++i) {
    std::memcpy(out + 8 * i, data + Bits * i, 8);
  }
  for (int64_t i = 0; i < words; ++i) {
    auto word = read<uint64_t>(out + 8 * i);
    word = (word & kFours) | (word << (32 - 4 * Bits) & kFours << 32);
    word = (word & kTwos) | (word << (16 - 2 * Bits) & kTwos << 16);
    word = (word & kOnes) | (word << (8 - Bits) & kOnes << 8);
    std::memcpy(out + 8 * i, &word, 8);
  }
  return 8 * words;
}

/// Returns `count` integers from element `first`, one to a byte: in place, or in `buffer`.
HWY_INLINE const uint8_t* unpacked(const Weights& weights, int64_t first, int64_t count,
                                   uint8_t* __restrict buffer) {
  const auto* data = static_cast<const uint8_t*>(weights.data);
  const int64_t bits = bits_of(weights.storage);
  if (bits == 8) {
    return data + first;
  }
  if (bits == 4) {
    const uint8_t* pairs = data + first / 2;
    for (int64_t i = 0; i < divide_up(first % 2 + count, 2); ++i) {
      buffer[2 * i] = pairs[i] & 0xF;
      buffer[2 * i + 1] = pairs[i] >> 4;
    }
    return buffer + first % 2;
  }
  int64_t i = 0;
  if (first * bits % 8 == 0) {
    const uint8_t* start = data + first * bits / 8;
    i = bits == 6   ? spread<6>(start, count, buffer)
        : bits == 3 ? spread<3>(start, count, buffer)
        : bits == 2 ? spread<2>(start, count, buffer)
                    : 0;
  }
  for (int64_t bit = (first + i) * bits; i < count; ++i, bit += bits) {
    const int word = data[bit / 8] | (data[(bit + bits - 1) / 8] << 8);
    buffer[i] = (word >> (bit % 8)) & ((1 << bits) - 1);
  }
  return buffer;
}

HWY_INLINE IntVector load_codes(const uint8_t* codes) {
  return hn::PromoteTo(Ints(), hn::LoadU(hn::Rebind<uint8_t, Ints>(), codes));
}

HWY_INLINE void look_up(const uint8_t* codes, int64_t count, const float* palette, int64_t entries,
                        float* out) {
  int64_t i = 0;
  if (entries <= kLanes) {
    const Vector table = load_first(palette, entries);
    for (; i + kLanes <= count; i += kLanes) {
      store(hn::TableLookupLanes(table, hn::IndicesFromVec(Floats(), load_codes(codes + i))),
            out + i);
    }
  }
  for (; i + kLanes <= count; i += kLanes) {
    store(hn::GatherIndex(Floats(), palette, load_codes(codes + i)), out + i);
  }
  for (; i < count; ++i) {
    out[i] = palette[codes[i]];
  }
}

/// Looks up the two bytes of each fp16 value by shuffles, which cost far less than a gather.
/// Returns how many codes it did.
template <int Entries>
HWY_INLINE int64_t look_up_halves([[maybe_unused]] const uint8_t* codes,
                                  [[maybe_unused]] int64_t count,
                                  [[maybe_unused]] const uint8_t* palette,
                                  [[maybe_unused]] float* out) {
  int64_t i = 0;
#if ANEROID_NATIVE_HALF
  const hn::Repartition<uint8_t, Floats> d;
  alignas(16) uint8_t planes[2][Entries];
  for (int64_t entry = 0; entry < Entries; ++entry) {
    planes[0][entry] = palette[2 * entry];
    planes[1][entry] = palette[2 * entry + 1];
  }
  uint8_t halves[2 * kPiece];
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const auto code = hn::LoadU(d, codes + i);
    const auto place = hn::And(code, hn::Set(d, 15));
    auto low = hn::TableLookupBytes(hn::LoadDup128(d, planes[0]), place);
    auto high = hn::TableLookupBytes(hn::LoadDup128(d, planes[1]), place);
    ANEROID_UNROLL for (uint8_t first = 16; first < Entries; first += 16) {
      const auto is_here = hn::Eq(hn::Xor(code, place), hn::Set(d, first));
      low = hn::IfThenElse(is_here,
                           hn::TableLookupBytes(hn::LoadDup128(d, planes[0] + first), place), low);
      high = hn::IfThenElse(
          is_here, hn::TableLookupBytes(hn::LoadDup128(d, planes[1] + first), place), high);
    }
    hn::StoreInterleaved2(low, high, d, halves + 2 * i);
  }
  widen<Storage::kFloat16>(halves, i, out);
#endif
  return i;
}

HWY_INLINE void dequantize(const uint8_t* codes, int64_t count, int32_t sign_bit, float scale,
                           float offset, float* out) {
  const IntVector sign = hn::Set(Ints(), sign_bit);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Vector q = hn::ConvertTo(Floats(), hn::Sub(hn::Xor(load_codes(codes + i), sign), sign));
    store(hn::Mul(hn::Sub(q, splat(offset)), splat(scale)), out + i);
  }
  for (; i < count; ++i) {
    out[i] = (static_cast<float>((codes[i] ^ sign_bit) - sign_bit) - offset) * scale;
  }
}

void decode_piece(const Weights& weights, int64_t row, int64_t start, int64_t count, float* out) {
  uint8_t buffer[kPiece + 2];
  const uint8_t* codes = unpacked(weights, row * weights.k + start, count, buffer);
  if (weights.palettes != nullptr) {
    const int64_t entries = int64_t{1} << bits_of(weights.storage);
    const int64_t palette = row / weights.palette_n * entries;
    int64_t done = 0;
    if (weights.half_palettes != nullptr && entries > kLanes) {
      const uint8_t* halves = weights.half_palettes + 2 * palette;
      done = entries == 16   ? look_up_halves<16>(codes, count, halves, out)
             : entries == 64 ? look_up_halves<64>(codes, count, halves, out)
                             : 0;
    }
    look_up(codes + done, count - done, weights.palettes + palette, entries, out + done);
    if (weights.scales == nullptr) {
      return;
    }
  }
  const int64_t block = weights.block_k;
  const int64_t first = row / weights.block_n * (weights.k / block) + start / block;
  const int64_t groups = divide_up(start % block + count, block);
  float scales[kPiece];
  float offsets[kPiece];
  widen_from(weights.scales, weights.scale_storage, first, groups, scales);
  if (weights.offsets != nullptr) {
    widen_from(weights.offsets, weights.scale_storage, first, groups, offsets);
  }
  for (int64_t group = 0, done = 0, end = block - start % block; group < groups;
       ++group, done = end, end += block) {
    const int64_t size = std::min(end, count) - done;
    const float offset = weights.offsets != nullptr ? offsets[group] : 0.0F;
    if (weights.palettes == nullptr) {
      dequantize(codes + done, size, sign_bit_of(weights.storage), scales[group], offset,
                 out + done);
      continue;
    }
    for (int64_t i = done; i < done + size; ++i) {
      out[i] = (out[i] - offset) * scales[group];
    }
  }
}

}  // namespace

void decode_row(const Weights& weights, int64_t row, int64_t start, int64_t count, float* out) {
  if (bits_of(weights.storage) >= 16) {
    widen_from(weights.data, weights.storage, row * weights.k + start, count, out);
    return;
  }
  for (int64_t done = 0; done < count; done += kPiece) {
    decode_piece(weights, row, start + done, std::min(kPiece, count - done), out + done);
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(decode_row);

void decode(const Weights& weights, int64_t row, int64_t start, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(decode_row)(weights, row, start, count, out);
}

}  // namespace aneroid::kernels
#endif
