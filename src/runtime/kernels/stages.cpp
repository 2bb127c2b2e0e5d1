#include "runtime/kernels/stages.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/stages.cpp"
#include <hwy/foreach_target.h>  // Compiles this file once for each target.

#include "runtime/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {
namespace {

using enum Operation;

constexpr bool has_operand(Operation operation) {
  return operation >= kAdd && operation <= kLeak;
}

template <Operation Which>
HWY_INLINE Vector operate(Vector x, Vector y, Vector a, Vector b) {
  switch (Which) {
    case kCopy:
      return x;
    case kAdd:
      return hn::Add(x, y);
    case kSubtract:
      return hn::Sub(x, y);
    case kSubtractFrom:
      return hn::Sub(y, x);
    case kMultiply:
      return hn::Mul(x, y);
    case kDivide:
      return hn::Div(x, y);
    case kDivideInto:
      return hn::Div(y, x);
    case kMaximum:
      return larger(x, y);
    case kMinimum:
      return hn::IfThenElse(hn::Eq(y, y), at_most(x, y), y);
    case kLeak:
      return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, y), x);
    case kClamp:
      return at_most(at_least(x, a), b);
    case kAffine:
      return hn::MulAdd(a, x, b);
    case kAbs:
      return hn::Abs(x);
    case kSquare:
      return hn::Mul(x, x);
    case kCube:
      return hn::Mul(hn::Mul(x, x), x);
    case kSqrt:
      return hn::Sqrt(x);
    case kRsqrt:
      return hn::Div(splat(1), hn::Sqrt(hn::Add(x, a)));
    case kInverse:
      return hn::Div(splat(1), hn::Add(x, a));
    case kExp:
      return exp_of(x);
    case kSigmoid:
      return sigmoid_of(x);
    case kSwish:
      // The bound keeps b * x^2 finite, also where b is zero.
      return hn::Mul(x,
                     sigmoid_of(hn::Mul(x, hn::MulAdd(b, at_most(hn::Mul(x, x), splat(1e6F)), a))));
    case kTanh:
      return tanh_of(x);
    case kErf:
      return erf_of(x);
    default:
      return gelu_of(x);
  }
}

template <Operation Which>
void run_stage(const Stage& stage, const Block& block, const Grid& source, float* target,
               int64_t target_stride) {
  const int64_t width = block.column_end - block.column_begin;
  const Vector a = splat(stage.a);
  const Vector b = splat(stage.b);
  const bool rounds = stage.rounds;
  const bool reads_operand = has_operand(Which) && !stage.operand.repeats_in_row;
  for (int64_t row = block.row_begin; row < block.row_end; ++row) {
    const float* x = source.at(row, block.column_begin);
    const float* y = has_operand(Which) ? stage.operand.at(row, block.column_begin) : x;
    float* out = target + row * target_stride + block.column_begin;
    const Vector repeated = splat(*y);
    int64_t i = 0;
    for (; i + kLanes <= width; i += kLanes) {
      const Vector result =
          operate<Which>(load(x + i), reads_operand ? load(y + i) : repeated, a, b);
      store(rounds ? rounded(result) : result, out + i);
    }
    if (const int64_t rest = width - i; rest > 0) {
      const Vector result = operate<Which>(
          load_first(x + i, rest), reads_operand ? load_first(y + i, rest) : repeated, a, b);
      store_first(rounds ? rounded(result) : result, out + i, rest);
    }
  }
}

template <size_t... Each>
constexpr auto stage_routines(std::index_sequence<Each...> /*operations*/) {
  return std::array{run_stage<static_cast<Operation>(Each)>...};
}

}  // namespace

void run_stages(Stages stages, const Block& block, const Grid& source, float* target,
                int64_t target_stride) {
  static constexpr auto kRoutines =
      stage_routines(std::make_index_sequence<static_cast<size_t>(kGelu) + 1>());
  const Grid written{target, target_stride};
  const Grid* from = &source;
  if (source.repeats_in_row) {
    for (int64_t row = block.row_begin; row < block.row_end; ++row) {
      float* out = target + row * target_stride;
      std::fill(out + block.column_begin, out + block.column_end, *source.at(row, 0));
    }
    from = &written;
  }
  for (const Stage& stage : stages) {
    kRoutines[static_cast<size_t>(stage.operation)](stage, block, *from, target, target_stride);
    from = &written;
  }
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace aneroid::kernels {

HWY_EXPORT(run_stages);

void apply(Stages stages, const Block& block, const Grid& source, float* target,
           int64_t target_stride) {
  if (!stages.empty() && block.column_begin < block.column_end) {
    HWY_DYNAMIC_DISPATCH(run_stages)(stages, block, source, target, target_stride);
  }
}

}  // namespace aneroid::kernels
#endif
