// Products of a few rows with 4-bit or 8-bit weights, which is the inner loop of decoding text.
//
// Putting packed integers in order would cost more than multiplying them, so the activations are
// reordered instead. A "chunk" is one vector of weights, in which each 32-bit lane holds several
// neighbours. Masking one field of every lane leaves q * 2^shift, and the matching activations are
// divided by 2^shift in advance, so a vector of products costs a mask, a conversion and a
// multiply-add. Offsets come out of the sum: sum((q - offset) * x) = sum(q * x) - offset * sum(x).
//
// x86 multiplies bytes in pairs, which for 4 bits takes a fifth fewer instructions. The activations
// of a lane are then integers of 22 bits with one scale, in three digits. That holds each to 2^-21
// of the largest of the eight, which is about what their sum in fp32 would lose.
#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/kernels/product.h"
#include "support/buffer_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/quantized.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

/// The rows of weights that are read side by side.
constexpr int kStreams = 4;
/// How far ahead each is fetched, in bytes. The processor's own prefetching stops at every page.
constexpr int64_t kAhead = 2048;
/// As many rows ahead, for 4 bits in groups of 32 with scales in fp16.
constexpr int64_t kScalesAhead = kAhead / 8;

template <int Bits>
struct Chunk {
  static constexpr int kFields = 32 / Bits;
  static constexpr int64_t kWeights = kFields * kLanes;
  static constexpr int64_t kBytes = 4 * kLanes;
  /// A vector of activations for each field, and then their sum.
  static constexpr int64_t kActivations = (kFields + 1) * kLanes;
  /// The first lane's group, and then each lane's group counted from that one.
  static constexpr int64_t kGroups = 1 + kLanes;
};

/// One row of weights. Each array may be read for a vector's length past its end.
struct Row {
  const uint8_t* data;
  const uint8_t* scales;
  const uint8_t* offsets;
};

/// The fields of each lane are converted to floats, one at a time.
template <int Bits>
struct ByFields : Chunk<Bits> {
  using C = Chunk<Bits>;

  /// Writes the activations of a chunk, given a vector for each field. Returns each lane's sum.
  static Vector arrange(const Vector* x, float* out) {
    Vector sum = splat(0);
    ANEROID_UNROLL for (int field = 0; field < C::kFields; ++field) {
      const float factor = 1 / static_cast<float>(1 << shift_of(field));
      store(hn::Mul(x[field], splat(factor)), out + field * kLanes);
      sum = hn::Add(sum, x[field]);
    }
    return sum;
  }

  /// Adds to each of `sums` the products of its unsigned `words`.
  HWY_INLINE static void multiply(IntVector* words, const float* x, Vector* sums) {
    ANEROID_UNROLL for (int field = 0; field < C::kFields; ++field) {
      const IntVector mask = hn::Set(Ints(), ((1 << Bits) - 1) << shift_of(field));
      ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
        if (field == C::kFields / 2) {
          words[s] = hn::ShiftRight<16>(words[s]);
        }
        const Vector q = hn::ConvertTo(Floats(), hn::And(words[s], mask));
        sums[s] = hn::MulAdd(q, load(x + field * kLanes), sums[s]);
      }
    }
  }

  /// Fields in the upper half of a lane are first moved down, which keeps clear of the sign bit.
  static constexpr int shift_of(int field) { return field * Bits % 16; }
};

#if HWY_ARCH_X86 && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
/// The same in integers. A lane's activations are a byte for each digit and field, then their
/// scale.
struct ByDigits : Chunk<4> {
  static constexpr int kDigits = 3;
  static constexpr int kDigitBits = 7;
  /// Beside the sign, which the top digit has too.
  static constexpr int kBits = kDigits * kDigitBits;

  static Vector arrange(const Vector* x, float* out) {
    // The exponent alone, which is infinite for a NaN too.
    Vector largest = splat(0x1p-100F);
    ANEROID_UNROLL for (int field = 0; field < kFields; ++field) {
      largest = hn::Max(largest, hn::And(x[field], splat(INFINITY)));
    }
    const Vector scale = hn::Mul(largest, splat(1.0F / (1 << (kBits - 1))));
    const Vector inverse = hn::Div(splat(1), scale);
    IntVector values[kFields];
    Vector sum = splat(0);
    ANEROID_UNROLL for (int field = 0; field < kFields; ++field) {
      const Vector value = at_most(hn::Round(hn::Mul(x[field], inverse)), splat((1 << kBits) - 1));
      values[field] = hn::ConvertTo(Ints(), value);
      sum = hn::Add(sum, value);
    }
    ANEROID_UNROLL for (int digit = 0; digit < kDigits; ++digit) {
      store_digit(values, digit, out + 2 * digit * kLanes);
      store_digit(values + 1, digit, out + (2 * digit + 1) * kLanes);
    }
    store(scale, out + 2 * kDigits * kLanes);
    return hn::Mul(sum, scale);
  }

  /// One digit of every second field, as the bytes of each lane.
  HWY_INLINE static void store_digit(const IntVector* values, int digit, float* out) {
    const IntVector mask = hn::Set(Ints(), digit + 1 < kDigits ? 0x7F : 0xFF);
    IntVector bytes = hn::Zero(Ints());
    ANEROID_UNROLL for (int byte = 0; byte < 4; ++byte) {
      const IntVector part =
          hn::And(hn::ShiftRightSame(values[2 * byte], digit * kDigitBits), mask);
      bytes = hn::Or(bytes, hn::ShiftLeftSame(part, 8 * byte));
    }
    store(hn::BitCast(Floats(), bytes), out);
  }

  using Shorts = hn::Repartition<int16_t, Floats>;

  /// Sums pairs of products of unsigned with signed bytes. Highway 1.0 has no name for it.
  HWY_INLINE static hn::Vec<Shorts> pair_sums(IntVector codes, const float* digits) {
    const IntVector other = hn::BitCast(Ints(), load(digits));
#if HWY_TARGET == HWY_AVX2
    return {_mm256_maddubs_epi16(codes.raw, other.raw)};
#else
    return {_mm512_maddubs_epi16(codes.raw, other.raw)};
#endif
  }

  HWY_INLINE static void multiply(IntVector* words, const float* x, Vector* sums) {
    const IntVector nibbles = hn::Set(Ints(), 0x0F0F0F0F);
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      const IntVector even = hn::And(words[s], nibbles);
      const IntVector odd = hn::And(hn::ShiftRight<4>(words[s]), nibbles);
      IntVector total = hn::Zero(Ints());
      IntVector unused = total;
      ANEROID_UNROLL for (int digit = 0; digit < kDigits; ++digit) {
        const float* digits = x + 2 * digit * kLanes;
        total = hn::ReorderWidenMulAccumulate(
            Ints(), hn::Add(pair_sums(even, digits), pair_sums(odd, digits + kLanes)),
            hn::Set(Shorts(), 1 << digit * kDigitBits), total, unused);
      }
      sums[s] = hn::MulAdd(hn::ConvertTo(Floats(), total), load(x + 2 * kDigits * kLanes), sums[s]);
    }
  }
};

template <int Bits>
using Method = std::conditional_t<Bits == 4, ByDigits, ByFields<Bits>>;
#else
template <int Bits>
using Method = ByFields<Bits>;
#endif

/// Returns false if an activation is not finite, as taking the offsets out would make it a NaN.
template <int Bits>
bool arrange_row(const float* x, int64_t k, float* out) {
  using C = Chunk<Bits>;
  Vector zero_if_finite = splat(0);
  for (int64_t first = 0; first < k; first += C::kWeights, out += C::kActivations) {
    const float* values = x + first;
    float last[C::kWeights];
    if (k - first < C::kWeights) {
      std::fill(std::copy(values, x + k, last), std::end(last), 0.0F);
      values = last;
    }
    const IntVector starts = hn::Mul(hn::Iota(Ints(), 0), hn::Set(Ints(), C::kFields));
    Vector fields[C::kFields];
    ANEROID_UNROLL for (int field = 0; field < C::kFields; ++field) {
      fields[field] = hn::GatherIndex(Floats(), values + field, starts);
    }
    const Vector sum = Method<Bits>::arrange(fields, out);
    store(sum, out + C::kFields * kLanes);
    zero_if_finite = hn::MulAdd(hn::Mul(sum, splat(1 << Bits)), splat(0), zero_if_finite);
  }
  return sum_of(zero_if_finite) == 0;
}

template <int Bits>
std::shared_ptr<uint8_t> arrange_for(const Product& product, std::vector<int32_t>& groups) {
  using C = Chunk<Bits>;
  const int64_t k = product.shape.k;
  const int64_t block_k = product.quantized->block_k;
  if (k * Bits % 8 != 0 || (block_k != k && block_k % C::kFields != 0)) {
    return nullptr;  // A row would start within a byte, or a lane would span two groups.
  }
  const int64_t chunks = divide_up(k, C::kWeights);
  const int64_t row_size = chunks * C::kActivations;
  std::shared_ptr<uint8_t> memory = allocate_buffer(product.shape.m * row_size * sizeof(float));
  for (int64_t row = 0; row < product.shape.m; ++row) {
    float* out = reinterpret_cast<float*>(memory.get()) + row * row_size;
    if (!arrange_row<Bits>(product.operands.a + row * k, k, out)) {
      return nullptr;
    }
  }
  groups.resize(chunks * C::kGroups);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    int32_t* entry = groups.data() + chunk * C::kGroups;
    entry[0] = chunk * C::kWeights / block_k;
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const int64_t i = std::min(chunk * C::kWeights + lane * C::kFields, k - 1);
      entry[1 + lane] = i / block_k - entry[0];
    }
  }
  return memory;
}

template <int Bits, Storage Scales, bool HasOffsets>
HWY_NOINLINE void dot_with_rows(const float* x, const int32_t* groups, int64_t chunks,
                                int32_t sign_bit, const Row* rows, float* dots) {
  using C = Chunk<Bits>;
  constexpr uint32_t kField = (1U << Bits) - 1;
  const IntVector signs = hn::Set(Ints(), static_cast<int32_t>(~0U / kField * sign_bit));
  const Vector excess = splat(static_cast<float>(-sign_bit));
  Vector totals[kStreams];
  ANEROID_UNROLL for (Vector& total : totals) {
    total = splat(0);
  }
  for (int64_t chunk = 0; chunk < chunks; ++chunk, x += C::kActivations, groups += C::kGroups) {
    const Vector x_sum = load(x + C::kFields * kLanes);
    IntVector words[kStreams];
    Vector sums[kStreams];
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      __builtin_prefetch(rows[s].data + chunk * C::kBytes + kAhead);
      __builtin_prefetch(rows[s].scales + groups[0] * bits_of(Scales) / 8 + kScalesAhead);
      words[s] = hn::Xor(hn::BitCast(Ints(), load_floats(rows[s].data + chunk * C::kBytes)), signs);
      sums[s] = hn::Mul(excess, x_sum);
    }
    Method<Bits>::multiply(words, x, sums);
    const auto lane_groups = hn::SetTableIndices(Floats(), groups + 1);
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      if constexpr (HasOffsets) {
        const Vector offsets =
            hn::TableLookupLanes(load_stored<Scales>(rows[s].offsets, groups[0]), lane_groups);
        sums[s] = hn::NegMulAdd(offsets, x_sum, sums[s]);
      }
      const Vector scales =
          hn::TableLookupLanes(load_stored<Scales>(rows[s].scales, groups[0]), lane_groups);
      totals[s] = hn::MulAdd(sums[s], scales, totals[s]);
    }
  }
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    dots[s] = sum_of(totals[s]);
  }
}

template <int Bits, Storage Scales>
void multiply_for(const Product& product, const Block& block, const float* activations,
                  const int32_t* groups) {
  const Weights& weights = *product.quantized;
  const bool has_offsets = weights.offsets != nullptr;
  const int64_t scales_size = weights.k / weights.block_k * bits_of(Scales) / 8;
  const auto rows_of = [&](const void* values) {
    return Overreadable(static_cast<const uint8_t*>(values), weights.n / weights.block_n,
                        scales_size);
  };
  const Overreadable data(product.b_at(0, 0), weights.n, weights.k * Bits / 8);
  const Overreadable scales = rows_of(weights.scales);
  const Overreadable offsets = rows_of(has_offsets ? weights.offsets : weights.scales);
  const auto dot =
      has_offsets ? dot_with_rows<Bits, Scales, true> : dot_with_rows<Bits, Scales, false>;
  const int64_t chunks = divide_up(weights.k, Chunk<Bits>::kWeights);
  // Each stream walks its own part of the block, as prefetchers favour long runs.
  const int64_t run = divide_up(block.column_end - block.column_begin, kStreams);
  for (int64_t first = block.column_begin; first < block.column_begin + run; ++first) {
    int64_t columns[kStreams];
    Row rows[kStreams];
    for (int s = 0; s < kStreams; ++s) {
      columns[s] = std::min(first + s * run, block.column_end - 1);
      const int64_t shared = columns[s] / weights.block_n;
      rows[s] = {data.row(columns[s]), scales.row(shared), offsets.row(shared)};
    }
    for (int64_t row = block.row_begin; row < block.row_end; ++row) {
      float dots[kStreams];
      dot(activations + row * chunks * Chunk<Bits>::kActivations, groups, chunks,
          sign_bit_of(weights.storage), rows, dots);
      for (int s = 0; s < kStreams; ++s) {
        product.operands.c[row * product.shape.ldc + columns[s]] =
            dots[s] + product.bias_at(columns[s]);
      }
    }
  }
}

}  // namespace

std::shared_ptr<uint8_t> arrange(const Product& product, std::vector<int32_t>* groups) {
  const int64_t bits = bits_of(product.shape.b_storage);
  if (product.quantized->palettes != nullptr || (bits != 4 && bits != 8)) {
    return nullptr;
  }
  return (bits == 4 ? arrange_for<4> : arrange_for<8>)(product, *groups);
}

void multiply_arranged(const Product& product, const Block& block, const float* activations,
                       const int32_t* groups) {
  using enum Storage;
  const bool is_narrow = bits_of(product.shape.b_storage) == 4;
  const auto multiply = product.quantized->scale_storage == kFloat16
                            ? (is_narrow ? multiply_for<4, kFloat16> : multiply_for<8, kFloat16>)
                            : (is_narrow ? multiply_for<4, kFloat32> : multiply_for<8, kFloat32>);
  multiply(product, block, activations, groups);
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(arrange);
HWY_EXPORT(multiply_arranged);

QuantizedDots::QuantizedDots(const Product& product) : product_(product) {
  activations_ = HWY_DYNAMIC_DISPATCH(arrange)(product, &groups_);
}

void QuantizedDots::multiply(const Block& block) const {
  HWY_DYNAMIC_DISPATCH(multiply_arranged)(
      product_, block, reinterpret_cast<const float*>(activations_.get()), groups_.data());
  product_.finish(block);
}

}  // namespace aneroid::kernels
#endif
