#include "runtime/kernels/fixed_point.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <vector>

#include "runtime/kernels/tasks.h"
#include "support/small_floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/fixed_point.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using Wide = hn::Vec<Doubles>;
constexpr int64_t kWideLanes = hn::MaxLanes(Doubles());

constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

/// Doubles near this are whole numbers, so adding a product to it rounds that to a unit.
constexpr double kWhole = 0x1.8p52;
/// Turns a value into units. The excess is too small to do anything but break a tie outwards.
constexpr double kToUnits = 0x1p16 * (1 + 0x1p-36);

/// Rows in the form that the tile reads. Each vector of values is followed by one of thresholds: a
/// product counts if that of the second factor is at least that of the first.
class PreparedRows {
 public:
  PreparedRows(int64_t count, int64_t k)
      : padded_(divide_up(k, kWideLanes) * kWideLanes),
        plain_(count * padded_),
        storage_(2 * count * padded_ + kWideLanes),
        norms_(count) {
    void* start = storage_.data();
    size_t space = storage_.size() * sizeof(double);
    wide_ = static_cast<double*>(std::align(sizeof(Wide), 0, start, space));
  }

  template <bool IsFirst>
  void set(int64_t place, const RowSource& source, int64_t row) {
    const Doubles d;
    const hn::RebindToUnsigned<Doubles> bits;
    float* values = plain_.data() + place * padded_;
    source.fill(row, values);
    double* out = wide_ + 2 * place * padded_;
    Wide squares = hn::Zero(d);
    for (int64_t i = 0; i < padded_; i += kWideLanes) {
      const Wide value = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, Doubles>(), values + i));
      const Wide power = hn::Max(hn::And(value, hn::Set(d, INFINITY)), hn::Set(d, 0x1p-14));
      // 2^-16 / power, by subtracting exponents.
      const Wide least = hn::BitCast(
          d, hn::Sub(hn::Set(bits, uint64_t{2 * 1023 - 16} << 52U), hn::BitCast(bits, power)));
      hn::Store(IsFirst ? hn::Mul(value, hn::Set(d, kToUnits)) : value, d, out + 2 * i);
      hn::Store(IsFirst ? least : power, d, out + 2 * i + kWideLanes);
      squares = hn::MulAdd(value, value, squares);
    }
    norms_[place] = std::sqrt(hn::GetLane(hn::SumOfLanes(d, squares)));
  }

  int64_t padded() const { return padded_; }
  const float* plain(int64_t place) const { return plain_.data() + place * padded_; }
  const double* wide(int64_t place) const { return wide_ + 2 * place * padded_; }
  double norm(int64_t place) const { return norms_[place]; }

 private:
  int64_t padded_;
  std::vector<float> plain_;
  std::vector<double> storage_;
  double* wide_;
  std::vector<double> norms_;
};

/// The total of lanes that each started at kWhole. It is taken in integers, since with doubles
/// g++ 12 for aarch64 adds the lanes first, and so rounds them. They are unsigned, since a sum
/// that is too large to be used may wrap.
HWY_INLINE double units_in(Wide sum) {
  const hn::RebindToUnsigned<Doubles> bits;
  uint64_t lanes[kWideLanes];
  hn::StoreU(hn::BitCast(bits, sum), bits, lanes);
  uint64_t total = 0;
  ANEROID_UNROLL for (const uint64_t lane : lanes) {
    total += lane - std::bit_cast<uint64_t>(kWhole);
  }
  return static_cast<double>(static_cast<int64_t>(total));
}

/// The sums, in units, of `Rows` rows of `a` from `first` with the rows of `b`, in any order.
template <int64_t Rows>
HWY_INLINE void sum_tile(const PreparedRows& a, int64_t first, const PreparedRows& b,
                         double* units) {
  const Doubles d;
  Wide sums[Rows * kTileColumns];
  ANEROID_UNROLL for (int64_t i = 0; i < Rows; ++i) {
    ANEROID_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
      sums[i * kTileColumns + j] = hn::Set(d, kWhole);
    }
  }
  for (int64_t at = 0; at < 2 * a.padded(); at += 2 * kWideLanes) {
    ANEROID_UNROLL for (int64_t i = 0; i < Rows; ++i) {
      const Wide value = hn::Load(d, a.wide(first + i) + at);
      const Wide least = hn::Load(d, a.wide(first + i) + at + kWideLanes);
      ANEROID_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
        Wide& sum = sums[i * kTileColumns + j];
        sum = hn::IfThenElse(hn::Ge(hn::Load(d, b.wide(j) + at + kWideLanes), least),
                             hn::MulAdd(value, hn::Load(d, b.wide(j) + at), sum), sum);
      }
    }
  }
  ANEROID_UNROLL for (int64_t i = 0; i < Rows; ++i) {
    ANEROID_UNROLL for (int64_t j = 0; j < kTileColumns; ++j) {
      units[i * kTileColumns + j] = units_in(sums[i * kTileColumns + j]);
    }
  }
}

/// Finishes the sums of the rows of `a`, which start at `row`, with row `place` of `b`.
void store_column(const FixedPointProduct& p, const PreparedRows& a, int64_t row, int64_t rows,
                  const PreparedRows& b, int64_t place, int64_t column, const double* units) {
  // Order matters only if a running sum could overflow, and the rows' lengths bound all of those.
  constexpr double kSafe = 32000;
  const float bias = p.bias != nullptr ? p.bias[column] : 0;
  const float start = p.factors != nullptr ? 0 : bias;
  const double first = running_sum(nullptr, nullptr, 0, start);
  for (int64_t i = 0; i < rows; ++i) {
    const double sum = std::abs(first) + a.norm(i) * b.norm(place) < kSafe
                           ? first + units[i * kTileColumns + place] * 0x1p-16
                           : running_sum(a.plain(i), b.plain(place), p.k, start);
    p.c[(row + i) * p.row_stride + column * p.column_stride] =
        round_ties_away(p.factors != nullptr ? sum * p.factors[column] + bias : sum);
  }
}

}  // namespace

void multiply_block(const FixedPointProduct& p, int64_t row, int64_t rows, int64_t begin,
                    int64_t end) {
  PreparedRows a(rows, p.k);
  PreparedRows b(kTileColumns, p.k);
  std::vector<double> units(rows * kTileColumns);
  for (int64_t i = 0; i < rows; ++i) {
    a.set<true>(i, p.a, row + i);
  }
  for (int64_t column = begin; column < end; column += kTileColumns) {
    const int64_t columns = std::min(kTileColumns, end - column);
    for (int64_t j = 0; j < columns; ++j) {
      b.set<false>(j, p.b, column + j);
    }
    int64_t i = 0;
    for (; i + kTileRows <= rows; i += kTileRows) {
      sum_tile<kTileRows>(a, i, b, &units[i * kTileColumns]);
    }
    for (; i < rows; ++i) {
      sum_tile<1>(a, i, b, &units[i * kTileColumns]);
    }
    for (int64_t j = 0; j < columns; ++j) {
      store_column(p, a, row, rows, b, j, column + j, units.data());
    }
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {
namespace {

constexpr uint64_t kExponentBits = uint64_t{0x7FF} << 52U;

double as_engine_reads(float value) {
  if (std::isfinite(value)) {
    return value;
  }
  const uint32_t quiet = std::isnan(value) ? 0x400000U : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) & 0x807FE000U) | quiet |
                              ((127U + 16) << 23U));
}

/// Two to the exponent that fp16 stores for `value`.
double power_of(double value) {
  return std::max(std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentBits), 0x1p-14);
}

int64_t to_units(double value) {
  return static_cast<int64_t>(value * 0x1p16 + std::copysign(0.5, value));
}

}  // namespace

float round_ties_away(double value) {
  // Adding this leaves only the bits that fp16 has. The excess breaks a tie outwards.
  const double size = std::min(std::abs(value), 0x1p17);
  const double shift = power_of(size) * 0x1p42;
  const double rounded = (size * (1 + 0x1p-45) + shift) - shift;
  return static_cast<float>(std::copysign(rounded > kHalfMax ? INFINITY : rounded, value)) + 0.0F;
}

double running_sum(const float* a, const float* b, int64_t count, float bias) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  int64_t sum = to_units(as_engine_reads(bias));
  for (int64_t i = 0; i < count && std::abs(sum) < kLimit; ++i) {
    const double x = as_engine_reads(a[i]);
    const double y = as_engine_reads(b[i]);
    sum += power_of(x) * power_of(y) >= 0x1p-16 ? to_units(x * y) : 0;
  }
  return static_cast<double>(sum) * (std::abs(sum) < kLimit ? 0x1p-16 : INFINITY);
}

HWY_EXPORT(multiply_block);

void multiply_in_fixed_point(ThreadPool& pool, const FixedPointProduct& product) {
  // A block of prepared rows should stay in the second-level cache.
  const int64_t rows = std::clamp<int64_t>(32768 / product.k / 4 * 4, 16, 128);
  const int64_t m = product.a.count;
  const int64_t n = product.b.count;
  const int64_t blocks = divide_up(m, rows);
  const int64_t parts = std::min(divide_up(most_tasks(pool), blocks), divide_up(n, 64));
  pool.parallel_for(blocks * parts, [&](int64_t task) {
    const int64_t row = task / parts * rows;
    const int64_t part = task % parts;
    HWY_DYNAMIC_DISPATCH(multiply_block)
    (product, row, std::min(rows, m - row), n * part / parts, n * (part + 1) / parts);
  });
}

}  // namespace aneroid::kernels
#endif
