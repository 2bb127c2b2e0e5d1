#pragma once

#include <cstdint>
#include <limits>
#include <span>

// Elementwise work, as a list of stages that a block of values passes through while it is in the
// cache. The same list serves a run of elementwise ops, and the ops that follow a product.

namespace aneroid::kernels {

/// What a stage makes of a value x, given its operand y and its coefficients a and b.
enum class Operation : uint8_t {
  kCopy,
  kAdd,
  kSubtract,
  kSubtractFrom,  ///< y - x
  kMultiply,
  kDivide,
  kDivideInto,  ///< y / x
  kMaximum,
  kMinimum,
  kLeak,    ///< x * y where x is negative
  kClamp,   ///< to the range from a to b
  kAffine,  ///< a * x + b
  kAbs,
  kSquare,
  kCube,
  kSqrt,
  kRsqrt,    ///< of x + a
  kInverse,  ///< of x + a
  kExp,
  kSigmoid,
  kSwish,  ///< x * sigmoid(a * x + b * x^3): SiLU, and both approximations of GELU
  kTanh,
  kErf,
  kGelu,
};

/// A matrix of floats that may repeat along either axis.
struct Grid {
  const float* data = nullptr;
  int64_t row_stride = 0;
  /// Whether a row is one value repeated, rather than adjacent values.
  bool repeats_in_row = false;

  const float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + (repeats_in_row ? 0 : column);
  }
};

struct Stage {
  Operation operation = Operation::kCopy;
  float a = 0;
  float b = 0;
  /// Whether the result is rounded to fp16.
  bool rounds = false;
  Grid operand;
};

using Stages = std::span<const Stage>;

/// A rectangle of a matrix. The ends are exclusive.
struct Block {
  int64_t row_begin;
  int64_t row_end;
  int64_t column_begin;
  int64_t column_end;
};

/// Passes a block of `source` through the stages into the same block of `target`, which may be
/// the source itself. With no stages, nothing is written.
void apply(Stages stages, const Block& block, const Grid& source, float* target,
           int64_t target_stride);

/// A clamp and then a rounding, which a kernel can do while its sums are still in registers.
struct Limits {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool rounds = false;
};

/// Stages for a result that is part of a larger matrix, which their operands line up with.
struct Epilogue {
  Stages stages;
  /// Where the result starts in that matrix.
  int64_t row = 0;
  int64_t column = 0;

  /// Removes the first stages, if they amount to Limits. Rounding keeps order, so it gives the same
  /// result after a clamp as both before and after.
  Limits take_limits() {
    Limits limits;
    if (!stages.empty() && stages[0].operation == Operation::kCopy) {
      limits.rounds = stages[0].rounds;
      stages = stages.subspan(1);
    }
    if (!stages.empty() && stages[0].operation == Operation::kClamp &&
        (stages[0].rounds || !limits.rounds)) {
      limits = {stages[0].a, stages[0].b, stages[0].rounds};
      stages = stages.subspan(1);
    }
    return limits;
  }

  /// Applies the stages, in place, to a block of the result.
  void finish(const Block& block, float* result, int64_t stride) const {
    if (!stages.empty()) {
      float* origin = result - row * stride - column;
      apply(stages,
            {row + block.row_begin, row + block.row_end, column + block.column_begin,
             column + block.column_end},
            {origin, stride}, origin, stride);
    }
  }
};

}  // namespace aneroid::kernels
