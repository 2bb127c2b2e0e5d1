#include "verdict/measures.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/small_floats.h"
#include "verdict/choices.h"
#include "verdict/limits.h"

namespace aneroid {
namespace {

/// A value that is off by more than this share has jumped.
constexpr double kLeastJump = 0.25;

/// What one pass over a tensor's values shows. All but the last are of its ordinary values.
struct Summary {
  explicit Summary(Values values) {
    // Counting from one of the values gives equal ones a spread of exactly 0.
    const auto first = std::ranges::find_if(values, is_ordinary);
    const double origin = first != values.end() ? *first : 0;
    int64_t count = 0;
    double sum = 0;
    double squares = 0;
    double largest = 0;
    double lowest_mask = -kHalfMax;
    double highest_mask = -INFINITY;
    for (const double value : values) {
      if (is_ordinary(value)) {
        ++count;
        sum += value - origin;
        squares += (value - origin) * (value - origin);
        largest = std::max(largest, std::abs(value));
      } else if (value <= -kHalfMax && std::isfinite(value)) {
        lowest_mask = std::min(lowest_mask, value);
        highest_mask = std::max(highest_mask, value);
      }
    }
    const double share = 1 / static_cast<double>(std::max<int64_t>(count, 1));
    peak = largest;
    mean = origin + sum * share;
    spread = std::sqrt(std::max(squares * share - sum * share * sum * share, 0.0));
    has_deep_mask = count > 0 && (std::isinf(highest_mask) || lowest_mask >= 1.01 * highest_mask);
  }

  double peak;
  double mean;
  /// The standard deviation.
  double spread;
  /// Whether the values that are too low for fp16 are a mask: one number, beside ordinary ones.
  bool has_deep_mask;
};

/// The magnitudes of a tensor's values, without masks and zeros.
class Sizes {
 public:
  Sizes(Values values, double peak) {
    constexpr size_t kMostSamples = 1 << 16;
    // Odd, so that the sample does not keep to a few columns.
    for (size_t i = 0; i < values.size(); i += (values.size() / kMostSamples) | 1U) {
      if (is_ordinary(values[i]) && std::abs(values[i]) > peak * 0x1p-20) {
        sorted_.push_back(std::abs(values[i]));
      }
    }
    std::ranges::sort(sorted_);
    // Scores that are nearly all tiny are still read on a scale of 1. Zeros have no scale at all.
    floor_ = peak > 0 ? 0.1 * std::min(peak, 1.0) : 0.01;
  }

  /// For normal values, this is their standard deviation.
  double typical() const { return std::max(1.5 * quantile(0.5), floor_); }

  /// Where far more values are small than one spread would give, as scores are beside boxes, a
  /// size that bounds some of those. Else 0.
  double faint() const {
    constexpr double kLeastCount = 4;
    for (const double share : {0.25, 0.125, 0.0625}) {
      const double size = std::max(quantile(share), floor_);
      if (share * static_cast<double>(sorted_.size()) >= kLeastCount &&
          size / share < quantile(0.5) / 8) {
        return size;
      }
    }
    return 0;
  }

 private:
  double quantile(double share) const {
    const auto at = static_cast<size_t>(share * static_cast<double>(sorted_.size()));
    return sorted_.empty() ? 0 : sorted_[at];
  }

  std::vector<double> sorted_;
  double floor_ = 0;
};

/// Whether two values say the same without being numbers to compare.
bool is_same_marker(double given, double expected, bool has_deep_mask) {
  // A mask that fp16 cannot hold may become any other.
  return (std::isnan(given) && std::isnan(expected)) ||
         (has_deep_mask && expected <= -kHalfMax && given <= kHighestMask) ||
         (given == expected && (expected == 0 || std::isinf(expected)));
}

/// The noise beside how much the values vary, where a common offset would hide it. Each may be off
/// by `slack`, as a share of itself.
double noise_about_offset(Values given, Values expected, const Summary& summary, double slack) {
  constexpr size_t kLeastCount = 8;
  const double spread = summary.spread;
  if (given.size() < kLeastCount || spread == 0 || std::abs(summary.mean) < 2 * spread) {
    return 0;
  }
  double squares = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    const double gap = std::abs(double{given[i]} - expected[i]) - slack * std::abs(expected[i]);
    squares += is_ordinary(expected[i]) && gap > 0 ? gap * gap : 0;
  }
  return std::sqrt(squares / static_cast<double>(given.size())) / spread;
}

/// The middle error of the values up to `size`, as a share of it. Not the mean, since large values
/// that happen to be near zero have a large value's error.
double faint_noise(Values given, Values expected, double size) {
  std::vector<float> errors;
  for (size_t i = 0; size > 0 && i < given.size(); ++i) {
    if (expected[i] != 0 && std::abs(expected[i]) <= size) {
      errors.push_back(std::abs(given[i] - expected[i]));
    }
  }
  const auto middle = errors.begin() + std::ssize(errors) / 2;
  std::ranges::nth_element(errors, middle);
  return errors.empty() ? 0 : *middle / size;
}

/// Compares value with value, each on the scale of itself or of a `typical` one.
Measures measure_pairs(Values given, Values expected, const MeasureOptions& options, double typical,
                       bool has_deep_mask) {
  const double least_jump = options.may_jump ? kLeastJump : INFINITY;
  int64_t telling = 0;
  int64_t ties = 0;
  int64_t jumps = 0;
  double worst = 0;
  double squares = 0;
  double product = 0;
  double given_squares = 0;
  double expected_squares = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    const double got = given[i];
    const double wanted = expected[i];
    const double gap = std::abs(got - wanted);
    const bool is_usual = gap < INFINITY && wanted > -kHalfMax && wanted != 0;
    if (!is_usual && is_same_marker(got, wanted, has_deep_mask)) {
      continue;
    }
    if (!is_usual && !std::isfinite(gap)) {
      return {.noise = INFINITY, .worst = INFINITY, .cosine = 0};
    }
    const bool is_tie = options.is_rounded && gap == 1;
    const double unit = 1 / std::max(std::abs(wanted), typical);
    const double share = is_tie ? 0 : gap * unit;
    telling += wanted > kHighestMask || share > 1e-3 ? 1 : 0;
    if (is_tie || share > least_jump) {
      ties += is_tie ? 1 : 0;
      ++jumps;
      continue;
    }
    squares += share * share;
    worst = std::max(worst, share);
    product += (got * unit) * (wanted * unit);
    given_squares += (got * unit) * (got * unit);
    expected_squares += (wanted * unit) * (wanted * unit);
  }
  const auto count = static_cast<double>(std::max<int64_t>(telling, 1));
  const double lengths = std::sqrt(given_squares * expected_squares);
  return {.noise = std::min(std::sqrt(squares / count), worst),
          .worst = worst,
          .cosine = squares == 0 ? 1 : (lengths > 0 ? product / lengths : 0),
          .telling = telling,
          .jumps = jumps,
          .ties = ties};
}

Measures measure_values(Values given, Values expected, const MeasureOptions& options) {
  const Summary summary(expected);
  const Sizes sizes(expected, summary.peak);
  Measures measures =
      measure_pairs(given, expected, options, std::max(sizes.typical(), options.usual_size),
                    summary.has_deep_mask);
  if (std::isinf(measures.noise)) {
    return measures;
  }
  if (options.is_rounded) {
    // The share that is off by one is about how far the values were off before they were rounded.
    const double share = static_cast<double>(measures.ties) /
                         static_cast<double>(std::max<int64_t>(measures.telling, 1));
    measures.noise = std::max(measures.noise, share / std::max(summary.spread, 0.5));
  } else {
    measures.noise = std::max(measures.noise, faint_noise(given, expected, sizes.faint()));
  }
  if (measures.jumps == 0) {
    measures.noise =
        std::max(measures.noise, noise_about_offset(given, expected, summary, options.slack));
    measures.is_off_beside_offset = noise_about_offset(given, expected, summary, kLastBit) > 0;
  }
  return measures;
}

/// `given`, with each row moved by its mean error.
std::vector<float> centred_on(Values given, Values expected, int64_t row) {
  std::vector<float> moved(given.begin(), given.end());
  for (size_t first = 0; first < moved.size(); first += row) {
    double sum = 0;
    double count = 0;
    for (size_t i = first; i < first + row; ++i) {
      const bool counts = is_ordinary(expected[i]) && is_ordinary(given[i]);
      sum += counts ? given[i] - expected[i] : 0;
      count += counts ? 1 : 0;
    }
    for (float& value : std::span(moved).subspan(first, row)) {
      value -= static_cast<float>(sum / std::max(count, 1.0));
    }
  }
  return moved;
}

}  // namespace

double Measures::signal_to_noise_db() const {
  return -20 * std::log10(noise);
}

double typical_size(Values values) {
  return Sizes(values, Summary(values).peak).typical();
}

Measures measure(Values given, Values expected, const MeasureOptions& options) {
  Measures measures = measure_values(given, expected, options);
  if (options.row < 2 || given.empty() || !std::isfinite(measures.noise) || measures.jumps > 0) {
    return measures;
  }
  const bool is_probability = are_probabilities(expected, options.row);
  if (is_probability || options.may_be_logits) {
    measures.choices = measure_choices(given, expected, options.row, is_probability);
  }
  if (is_probability) {
    measures.noise = std::max(measures.noise, logit_noise(given, expected));
  } else if (constexpr int64_t kLeastVocabulary = 2000;
             measures.choices && options.row >= kLeastVocabulary &&
             measures.noise > kRoundingLimits.logit_noise) {
    measures.choices->centred_noise =
        measure_values(centred_on(given, expected, options.row), expected, options).noise;
  }
  return measures;
}

}  // namespace aneroid
