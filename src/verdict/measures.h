#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "ir/tensor.h"

namespace aneroid {

/// Core ML computes in fp32 at most, so that is wide enough to measure in.
using Values = std::span<const float>;

inline Values values_of(const Tensor& floats) {
  return {floats.data<float>(), static_cast<size_t>(floats.count())};
}

/// Masks are -10000 or lower, plus whatever they were added to.
constexpr double kHighestMask = -9000;
/// What rounding to fp16 can cost a value, as a share of it.
constexpr double kLastBit = 0x1p-11;

/// How far the rows of logits or probabilities are from the right ones.
struct Choices {
  /// The mean over rows, in nats.
  double kl = 0;
  int64_t rows = 0;
  /// The rows whose top choice changed.
  int64_t changed = 0;
  /// The same two for the rows whose right top choice has a probability of 0.9 or more.
  int64_t sure_rows = 0;
  int64_t sure_changed = 0;
  /// The noise without what each row of a vocabulary's logits is off by as a whole. No softmax sees
  /// that, and GPT-2's rows move by a hundred from token to token, with rounding to match.
  double centred_noise = INFINITY;
};

/// How far an output is from the right one. Each difference is taken as a share of its own value,
/// or of a typical one if that is larger, so that no large value excuses the errors of the rest.
struct Measures {
  /// The root mean square of those shares, and the largest.
  double noise = 0;
  double worst = 0;
  double cosine = 1;
  /// The values that are not masks, nor zero on both sides.
  int64_t telling = 0;
  /// Values that a decision made jump. They are left out of the measures above.
  int64_t jumps = 0;
  /// Those of them that lay so near a tie that either answer is right.
  int64_t ties = 0;
  std::optional<Choices> choices;
  /// Whether the values share a large offset, and some are off by more than its last bit.
  bool is_off_beside_offset = false;
  /// Whether it cannot be measured, since a few more or fewer things were chosen.
  bool has_other_count = false;
  /// For steps that were pooled, their noise with `centred_noise` where that is less. Only reports
  /// read it.
  double unshifted_noise = 0;

  double signal_to_noise_db() const;
};

struct MeasureOptions {
  /// The length of the last axis.
  int64_t row = 1;
  bool may_be_logits = false;
  /// Whether a value that is far off counts as a jump.
  bool may_jump = false;
  /// Whether they are whole numbers that were rounded, so that being off by one is a tie.
  bool is_rounded = false;
  /// How far a value may be off, as a share of an offset that all have, before that is held against
  /// how little they vary.
  double slack = kLastBit;
  /// The least that a typical value is taken to be, where these are too few to show it.
  double usual_size = 0;
};

/// Whether `value` is finite and no mask.
inline bool is_ordinary(double value) {
  return value > kHighestMask && value < INFINITY;
}

/// The magnitude of an ordinary one of `values`, whatever masks and outliers they have.
double typical_size(Values values);

/// The noise is infinite unless infinities and NaN are in the same places.
Measures measure(Values given, Values expected, const MeasureOptions& options);

}  // namespace aneroid
