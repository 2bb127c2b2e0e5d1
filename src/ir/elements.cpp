#include "ir/elements.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/error.h"
#include "support/half_arrays.h"
#include "support/small_floats.h"

namespace aneroid {
namespace {

// Conversion goes through a chunk of doubles or of int64s, which hold every other type exactly.
// A multiple of 8, so that each chunk of a sub-byte target starts on a byte.
constexpr int64_t kChunk = 512;

template <typename Stored, typename Wide, typename Widen>
void load_as(const uint8_t* source, int64_t first, int64_t count, Wide* out, Widen widen) {
  for (int64_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, source + (first + i) * sizeof(Stored), sizeof(Stored));
    out[i] = static_cast<Wide>(widen(value));
  }
}

template <typename Stored, typename Wide, typename Narrow>
void store_as(const Wide* values, int64_t count, uint8_t* target, Narrow narrow) {
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<Stored>(narrow(values[i]));
    std::memcpy(target + i * sizeof(Stored), &value, sizeof(Stored));
  }
}

constexpr auto kSame = [](auto value) { return value; };

void load_bits(DType dtype, const uint8_t* source, int64_t first, int64_t count, int64_t* out) {
  const int bits = bits_of(dtype);
  const int sign = is_signed_integer(dtype) ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = (first + i) * bits;
    const int shift = position % 8;
    int word = source[position / 8];
    if (shift + bits > 8) {
      word |= source[position / 8 + 1] << 8;
    }
    out[i] = (((word >> shift) & ((1 << bits) - 1)) ^ sign) - sign;
  }
}

void store_bits(DType dtype, const int64_t* values, int64_t count, uint8_t* target) {
  const int bits = bits_of(dtype);
  std::memset(target, 0, byte_size(dtype, count));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = i * bits;
    const int word = static_cast<int>(values[i] & ((1 << bits) - 1)) << (position % 8);
    target[position / 8] |= word & 0xFF;
    if (word > 0xFF) {
      target[position / 8 + 1] |= word >> 8;
    }
  }
}

void load(DType dtype, const uint8_t* source, int64_t first, int64_t count, int64_t* out) {
  switch (dtype) {
    case DType::Bool:
      return load_as<uint8_t>(source, first, count, out, [](uint8_t byte) { return byte != 0; });
    case DType::I8:
      return load_as<uint8_t>(source, first, count, out,
                              [](uint8_t byte) { return (byte ^ 0x80) - 0x80; });
    case DType::U8:
      return load_as<uint8_t>(source, first, count, out, kSame);
    case DType::I16:
      return load_as<int16_t>(source, first, count, out, kSame);
    case DType::U16:
      return load_as<uint16_t>(source, first, count, out, kSame);
    case DType::I32:
      return load_as<int32_t>(source, first, count, out, kSame);
    case DType::U32:
      return load_as<uint32_t>(source, first, count, out, kSame);
    case DType::I64:
    case DType::U64:
      return load_as<int64_t>(source, first, count, out, kSame);
    default:
      return load_bits(dtype, source, first, count, out);
  }
}

void load(DType dtype, const uint8_t* source, int64_t first, int64_t count, double* out) {
  switch (dtype) {
    case DType::F16:
      return load_as<uint16_t>(source, first, count, out, half_to_float);
    case DType::BF16:
      return load_as<uint16_t>(source, first, count, out, bfloat_to_float);
    case DType::F8E4M3:
      return load_as<uint8_t>(source, first, count, out, fp8e4m3_to_float);
    case DType::F8E5M2:
      return load_as<uint8_t>(source, first, count, out, fp8e5m2_to_float);
    case DType::F32:
      return load_as<float>(source, first, count, out, kSame);
    default:
      return load_as<double>(source, first, count, out, kSame);
  }
}

void store(DType dtype, const int64_t* values, int64_t count, uint8_t* target) {
  if (dtype == DType::Bool) {
    return store_as<uint8_t>(values, count, target, [](int64_t value) { return value != 0; });
  }
  switch (bits_of(dtype)) {
    case 8:
      return store_as<uint8_t>(values, count, target, kSame);
    case 16:
      return store_as<uint16_t>(values, count, target, kSame);
    case 32:
      return store_as<uint32_t>(values, count, target, kSame);
    case 64:
      return store_as<int64_t>(values, count, target, kSame);
    default:
      return store_bits(dtype, values, count, target);
  }
}

/// The 8-bit float nearest to `value`, by search: these types are storage only, and rare.
uint8_t nearest_fp8(double value, float (*widen)(uint8_t)) {
  uint8_t best = 0x7F;  // NaN in both formats
  double least = std::numeric_limits<double>::infinity();
  for (int code = 0; code < 0x80; ++code) {
    const double distance =
        widen(code) == std::abs(value) ? 0 : std::abs(widen(code) - std::abs(value));
    if (distance < least || (distance == least && std::isfinite(least) && code % 2 == 0)) {
      least = distance;
      best = code;
    }
  }
  return best | (std::signbit(value) ? 0x80 : 0);
}

void store(DType dtype, const double* values, int64_t count, uint8_t* target) {
  switch (dtype) {
    case DType::F16:
      return store_as<uint16_t>(values, count, target, float_to_half);
    case DType::BF16:
      return store_as<uint16_t>(values, count, target, float_to_bfloat);
    case DType::F32:
      return store_as<float>(values, count, target, kSame);
    case DType::F64:
      return store_as<double>(values, count, target, kSame);
    default:
      const auto widen = dtype == DType::F8E4M3 ? fp8e4m3_to_float : fp8e5m2_to_float;
      return store_as<uint8_t>(values, count, target,
                               [&](double value) { return nearest_fp8(value, widen); });
  }
}

int64_t truncate(double value) {
  if (value >= 0x1p63) {
    return std::numeric_limits<int64_t>::max();
  }
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::max(value, -0x1p63));
}

}  // namespace

void convert_elements(DType from, const void* source, int64_t first, DType to, void* target,
                      int64_t count) {
  require(from != DType::String && to != DType::String, "cannot convert {} to {}", name_of(from),
          name_of(to));
  const auto* in = static_cast<const uint8_t*>(source);
  auto* out = static_cast<uint8_t*>(target);
  if (from == DType::F16 && to == DType::F32) {
    return widen_halves(in + byte_size(from, first), static_cast<float*>(target), count);
  }
  if (from == DType::F32 && to == DType::F16) {
    return narrow_to_halves(in + byte_size(from, first), target, count);
  }
  if (from == DType::BF16 && to == DType::F32) {
    return load_as<uint16_t>(in, first, count, static_cast<float*>(target), bfloat_to_float);
  }
  std::array<double, kChunk> reals;
  std::array<int64_t, kChunk> integers;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done);
    if (is_float(from)) {
      load(from, in, first + done, size, reals.data());
    } else {
      load(from, in, first + done, size, integers.data());
    }
    if (is_float(from) && !is_float(to)) {
      std::transform(reals.begin(), reals.begin() + size, integers.begin(), [&](double value) {
        return to == DType::Bool ? int64_t{value != 0} : truncate(value);
      });
    } else if (!is_float(from) && is_float(to)) {
      std::copy_n(integers.begin(), size, reals.begin());
    }
    if (is_float(to)) {
      store(to, reals.data(), size, out + byte_size(to, done));
    } else {
      store(to, integers.data(), size, out + byte_size(to, done));
    }
  }
}

}  // namespace aneroid
