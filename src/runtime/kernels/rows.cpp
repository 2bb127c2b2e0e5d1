#include "runtime/kernels/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/rows.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

enum class Term : uint8_t { kValue, kSquare, kExponential };

template <Term Which>
HWY_INLINE Vector term_of(Vector x) {
  return Which == Term::kValue ? x : (Which == Term::kSquare ? hn::Mul(x, x) : decay(x));
}

/// The sum of a term of each value less `center`. Exponentials are also written to `out`.
template <Term Which>
HWY_INLINE double sum_terms(const float* row, int64_t count, float center, float* out = nullptr) {
  // Short runs are summed in fp32 and their sums in fp64, so the error does not grow with the row.
  constexpr int64_t kRun = 64 * kLanes;
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(i + kRun, count);
    Vector sum = splat(0);
#pragma GCC unroll 2
    for (; i + kLanes <= end; i += kLanes) {
      const Vector terms = term_of<Which>(hn::Sub(load(row + i), splat(center)));
      if constexpr (Which == Term::kExponential) {
        store(terms, out + i);
      }
      sum = hn::Add(sum, terms);
    }
    if (const int64_t rest = end - i; rest > 0) {
      const Vector terms = term_of<Which>(hn::Sub(load_first(row + i, rest), splat(center)));
      if constexpr (Which == Term::kExponential) {
        store_first(terms, out + i, rest);
      }
      sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(Floats(), rest), terms));
      i = end;
    }
    total += sum_of(sum);
  }
  return total;
}

/// Writes (row - center) * factor. The center is taken in two parts, as it may be far from zero.
HWY_INLINE void rescale(const float* row, int64_t count, double center, double factor, float* out) {
  const auto near = static_cast<float>(center);
  const Vector times = splat(static_cast<float>(factor));
  const Vector plus = splat(static_cast<float>((near - center) * factor));
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(hn::MulAdd(hn::Sub(load(row + i), splat(near)), times, plus), out + i);
  }
  if (const int64_t rest = count - i; rest > 0) {
    store_first(hn::MulAdd(hn::Sub(load_first(row + i, rest), splat(near)), times, plus), out + i,
                rest);
  }
}

/// Writes scale * row + mask, and returns the largest result if none is NaN.
HWY_INLINE float write_logits(const float* row, int64_t count, float scale, const float* mask,
                              float* out) {
  const Vector lowest = splat(-std::numeric_limits<float>::infinity());
  Vector top = lowest;
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    const Vector logits =
        hn::MulAdd(load(row + i), splat(scale), mask != nullptr ? load(mask + i) : splat(0));
    store(logits, out + i);
    top = hn::Max(top, logits);
  }
  if (const int64_t rest = count - i; rest > 0) {
    const Vector logits = hn::MulAdd(load_first(row + i, rest), splat(scale),
                                     mask != nullptr ? load_first(mask + i, rest) : splat(0));
    store_first(logits, out + i, rest);
    top = hn::Max(top, hn::IfThenElse(hn::FirstN(Floats(), rest), logits, lowest));
  }
  return hn::GetLane(hn::MaxOfLanes(Floats(), top));
}

}  // namespace

double row_sum(const float* row, int64_t count) {
  return sum_terms<Term::kValue>(row, count, 0);
}

float row_largest(const float* row, int64_t count) {
  Vector top = splat(row[0]);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    top = larger(top, load(row + i));
  }
  if (const int64_t rest = count - i; rest > 0) {
    top = larger(top, hn::IfThenElse(hn::FirstN(Floats(), rest), load_first(row + i, rest), top));
  }
  return hn::AllTrue(Floats(), hn::Eq(top, top)) ? hn::GetLane(hn::MaxOfLanes(Floats(), top))
                                                 : std::numeric_limits<float>::quiet_NaN();
}

double row_exponentials(const float* row, int64_t count, float scale, const float* mask,
                        float* out) {
  const float top = write_logits(row, count, scale, mask, out);
  // Any NaN reaches the sum, and through that every share.
  return sum_terms<Term::kExponential>(out, count, top, out);
}

void row_softmax(const float* row, int64_t count, float* out) {
  rescale(out, count, 0, 1 / row_exponentials(row, count, 1, nullptr, out), out);
}

void row_standardize(const float* row, int64_t count, double epsilon, float* out) {
  const auto size = static_cast<double>(count);
  // Summed about its first value, a constant row has exactly that mean.
  const double mean = row[0] + sum_terms<Term::kValue>(row, count, row[0]) / size;
  const double variance = sum_terms<Term::kSquare>(row, count, static_cast<float>(mean)) / size;
  rescale(row, count, mean, 1 / std::sqrt(variance + epsilon), out);
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(row_sum);
HWY_EXPORT(row_largest);
HWY_EXPORT(row_exponentials);
HWY_EXPORT(row_softmax);
HWY_EXPORT(row_standardize);

double sum_of_row(const float* row, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(row_sum)(row, count);
}

float largest_of_row(const float* row, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(row_largest)(row, count);
}

double exponentiate_row(float* row, int64_t count, float scale, const float* mask) {
  return HWY_DYNAMIC_DISPATCH(row_exponentials)(row, count, scale, mask, row);
}

void softmax_row(const float* row, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(row_softmax)(row, count, out);
}

void standardize_row(const float* row, int64_t count, double epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(row_standardize)(row, count, epsilon, out);
}

}  // namespace aneroid::kernels
#endif
