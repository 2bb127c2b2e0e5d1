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
  // Eight codes from six bytes, by spreading halves apart three times. The load takes two more.
  for (; bits == 6 && first % 4 == 0 && i + 12 <= count; i += 8) {
    uint64_t word = 0;
    std::memcpy(&word, data + (first + i) / 4 * 3, sizeof(word));
    word = (word & 0xFFFFFF) | (word << 8 & 0x00FFFFFF00000000);
    word = (word & 0x00000FFF00000FFF) | (word << 4 & 0x0FFF00000FFF0000);
    word = (word & 0x003F003F003F003F) | (word << 2 & 0x3F003F003F003F00);
    std::memcpy(buffer + i, &word, sizeof(word));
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
    look_up(codes, count, weights.palettes + row / weights.palette_n * entries, entries, out);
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
