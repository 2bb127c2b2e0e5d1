// Products of a few rows with 4-bit or 8-bit weights, which is the inner loop of decoding text.
//
// Putting packed integers in order would cost more than multiplying them, so the activations are
// reordered instead. A "chunk" is one vector of weights, in which each 32-bit lane holds several
// neighbours. Masking one field of every lane leaves q * 2^shift, and the matching activations are
// divided by 2^shift in advance, so a vector of products costs a mask, a conversion and a
// multiply-add. Offsets come out of the sum: sum((q - offset) * x) = sum(q * x) - offset * sum(x).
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
constexpr int64_t kAhead = 3072;

template <int Bits>
struct Chunk {
  static constexpr int kFields = 32 / Bits;
  static constexpr int64_t kWeights = kFields * kLanes;
  static constexpr int64_t kBytes = 4 * kLanes;
  /// A vector of activations for each field, and then their sum.
  static constexpr int64_t kActivations = (kFields + 1) * kLanes;
  /// The first lane's group, and then each lane's group counted from that one.
  static constexpr int64_t kGroups = 1 + kLanes;

  /// Fields in the upper half of a lane are first moved down, which keeps clear of the sign bit.
  static constexpr int shift_of(int field) { return field * Bits % 16; }
};

/// One row of weights. Each array may be read for a vector's length past its end.
struct Row {
  const uint8_t* data;
  const float* scales;
  const float* offsets;
};

/// Returns false if an activation is not finite, as taking the offsets out would make it a NaN.
template <int Bits>
bool arrange_row(const float* x, int64_t k, float* out) {
  using C = Chunk<Bits>;
  bool finite = true;
  for (int64_t word = 0; word * C::kFields < k; ++word) {
    float* lane = out + word / kLanes * C::kActivations + word % kLanes;
    float sum = 0;
    ANEROID_UNROLL for (int field = 0; field < C::kFields; ++field) {
      const int64_t i = word * C::kFields + field;
      const float value = i < k ? x[i] : 0.0F;
      lane[field * kLanes] = value / static_cast<float>(1 << C::shift_of(field));
      sum += value;
    }
    lane[C::kFields * kLanes] = sum;
    finite = finite && std::isfinite(sum * (1 << Bits));
  }
  return finite;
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
    std::fill_n(out + row_size - C::kActivations, C::kActivations, 0.0F);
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

template <int Bits, bool HasOffsets>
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
      __builtin_prefetch(rows[s].data + chunk * C::kBytes + kAhead, 0, 2);
      words[s] = hn::Xor(hn::BitCast(Ints(), load_floats(rows[s].data + chunk * C::kBytes)), signs);
      sums[s] = hn::Mul(excess, x_sum);
    }
    ANEROID_UNROLL for (int field = 0; field < C::kFields; ++field) {
      const IntVector mask = hn::Set(Ints(), static_cast<int32_t>(kField << C::shift_of(field)));
      ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
        if (field == C::kFields / 2) {
          words[s] = hn::ShiftRight<16>(words[s]);
        }
        const Vector q = hn::ConvertTo(Floats(), hn::And(words[s], mask));
        sums[s] = hn::MulAdd(q, load(x + field * kLanes), sums[s]);
      }
    }
    const auto lane_groups = hn::SetTableIndices(Floats(), groups + 1);
    ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
      if constexpr (HasOffsets) {
        const Vector offsets = hn::TableLookupLanes(load(rows[s].offsets + groups[0]), lane_groups);
        sums[s] = hn::NegMulAdd(offsets, x_sum, sums[s]);
      }
      const Vector scales = hn::TableLookupLanes(load(rows[s].scales + groups[0]), lane_groups);
      totals[s] = hn::MulAdd(sums[s], scales, totals[s]);
    }
  }
  ANEROID_UNROLL for (int s = 0; s < kStreams; ++s) {
    dots[s] = sum_of(totals[s]);
  }
}

/// Rows that may be read a vector's length past their end: in place, or the last from a copy.
class Overreadable {
 public:
  Overreadable(const uint8_t* data, int64_t rows, int64_t row_size)
      : data_(data),
        row_size_(row_size),
        first_copied_(std::max<int64_t>(rows - divide_up(sizeof(Vector), row_size), 0)),
        copy_(data + first_copied_ * row_size, data + rows * row_size) {
    copy_.resize(copy_.size() + sizeof(Vector));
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

template <int Bits>
void multiply_for(const Product& product, const Block& block, const float* activations,
                  const int32_t* groups) {
  const Weights& weights = *product.quantized;
  const int64_t row_groups = weights.k / weights.block_k;
  const int64_t scale_size = bits_of(weights.scale_storage) / 8;
  const int64_t pitch = (divide_up(row_groups, kLanes) + 1) * kLanes;
  std::vector<float> widened(2 * kStreams * pitch);
  const Overreadable data(product.b_at(0, 0), weights.n, weights.k * Bits / 8);
  const bool has_offsets = weights.offsets != nullptr;
  const auto dot = has_offsets ? dot_with_rows<Bits, true> : dot_with_rows<Bits, false>;
  const int64_t chunks = divide_up(weights.k, Chunk<Bits>::kWeights);
  // Each stream walks its own part of the block, as prefetchers favour long runs.
  const int64_t run = divide_up(block.column_end - block.column_begin, kStreams);
  for (int64_t first = block.column_begin; first < block.column_begin + run; ++first) {
    int64_t columns[kStreams];
    Row rows[kStreams];
    for (int s = 0; s < kStreams; ++s) {
      columns[s] = std::min(first + s * run, block.column_end - 1);
      const int64_t group = columns[s] / weights.block_n * row_groups;
      float* scales = &widened[2 * s * pitch];
      prefetch(static_cast<const uint8_t*>(weights.scales) + group * scale_size + kAhead / 2,
               row_groups * scale_size);
      widen_from(weights.scales, weights.scale_storage, group, row_groups, scales);
      if (has_offsets) {
        widen_from(weights.offsets, weights.scale_storage, group, row_groups, scales + pitch);
      }
      rows[s] = {data.row(columns[s]), scales, scales + pitch};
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
  const bool is_narrow = bits_of(product.shape.b_storage) == 4;
  (is_narrow ? multiply_for<4> : multiply_for<8>)(product, block, activations, groups);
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
