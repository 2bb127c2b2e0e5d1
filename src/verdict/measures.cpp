#include "verdict/measures.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "support/small_floats.h"
#include "verdict/limits.h"

namespace aneroid {
namespace {

using Values = std::span<const double>;

/// Masks are -10000 or lower, plus whatever they were added to.
constexpr double kHighestMask = -9000;
/// A value that is off by more than this share has jumped.
constexpr double kLeastJump = 0.25;

/// The magnitudes of a tensor's values, without masks and zeros.
class Sizes {
 public:
  explicit Sizes(Values values) {
    double peak = 0;
    for (const double value : values) {
      peak = is_ordinary(value) ? std::max(peak, std::abs(value)) : peak;
    }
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

/// Whether the values that are too low for fp16 are a mask: one number, beside ordinary ones.
bool has_deep_mask(Values values) {
  double lowest = -kHalfMax;
  double highest = -INFINITY;
  for (const double value : values) {
    if (value <= -kHalfMax && std::isfinite(value)) {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  return (std::isinf(highest) || lowest >= 1.01 * highest) &&
         std::ranges::any_of(values, is_ordinary);
}

/// Whether two values say the same without being numbers to compare.
bool is_same_marker(double given, double expected, bool has_deep_mask) {
  // A mask that fp16 cannot hold may become any other.
  return (std::isnan(given) && std::isnan(expected)) ||
         (has_deep_mask && expected <= -kHalfMax && given <= kHighestMask) ||
         (given == expected && (expected == 0 || std::isinf(expected)));
}

/// The mean and the standard deviation of the ordinary values.
std::pair<double, double> moments_of(Values values) {
  double count = 0;
  double sum = 0;
  for (const double value : values) {
    count += is_ordinary(value) ? 1 : 0;
    sum += is_ordinary(value) ? value : 0;
  }
  // The first value is the mean of equal ones, which a rounded sum might miss.
  const auto first = std::ranges::find_if(values, is_ordinary);
  const auto is_other = [&](double value) { return is_ordinary(value) && value != *first; };
  if (std::ranges::none_of(values, is_other)) {
    return {count > 0 ? *first : 0, 0};
  }
  const double mean = sum / count;
  double squares = 0;
  for (const double value : values) {
    squares += is_ordinary(value) ? (value - mean) * (value - mean) : 0;
  }
  return {mean, std::sqrt(squares / count)};
}

/// The noise beside how much the values vary, where a common offset would hide it. Each may be off
/// by `slack`, as a share of itself.
double noise_about_offset(Values given, Values expected, double slack) {
  constexpr size_t kLeastCount = 8;
  const auto [mean, spread] = moments_of(expected);
  if (given.size() < kLeastCount || spread == 0 || std::abs(mean) < 2 * spread) {
    return 0;
  }
  double squares = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    const double gap = std::abs(given[i] - expected[i]) - slack * std::abs(expected[i]);
    squares += is_ordinary(expected[i]) && gap > 0 ? gap * gap : 0;
  }
  return std::sqrt(squares / static_cast<double>(given.size())) / spread;
}

/// The middle error of the values up to `size`, as a share of it. Not the mean, since large values
/// that happen to be near zero have a large value's error.
double faint_noise(Values given, Values expected, double size) {
  std::vector<double> errors;
  for (size_t i = 0; size > 0 && i < given.size(); ++i) {
    if (expected[i] != 0 && std::abs(expected[i]) <= size) {
      errors.push_back(std::abs(given[i] - expected[i]) / size);
    }
  }
  const auto middle = errors.begin() + std::ssize(errors) / 2;
  std::ranges::nth_element(errors, middle);
  return errors.empty() ? 0 : *middle;
}

Measures measure_values(Values given, Values expected, const MeasureOptions& options) {
  const Sizes sizes(expected);
  const double typical = std::max(sizes.typical(), options.usual_size);
  const bool is_masked = has_deep_mask(expected);
  Measures measures;
  double squares = 0;
  double product = 0;
  double given_squares = 0;
  double expected_squares = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (is_same_marker(given[i], expected[i], is_masked)) {
      continue;
    }
    double gap = std::abs(given[i] - expected[i]);
    if (!std::isfinite(gap)) {
      return {.noise = INFINITY, .worst = INFINITY, .cosine = 0};
    }
    const bool is_tie = options.is_rounded && gap == 1;
    gap = is_tie ? 0 : gap;
    const double scale = std::max(std::abs(expected[i]), typical);
    const bool jumps = is_tie || (options.may_jump && gap > kLeastJump * scale);
    measures.telling += expected[i] > kHighestMask || gap > 1e-3 * scale ? 1 : 0;
    measures.ties += is_tie ? 1 : 0;
    measures.jumps += jumps ? 1 : 0;
    if (!jumps) {
      squares += gap * gap / (scale * scale);
      measures.worst = std::max(measures.worst, gap / scale);
      product += given[i] * expected[i] / (scale * scale);
      given_squares += given[i] * given[i] / (scale * scale);
      expected_squares += expected[i] * expected[i] / (scale * scale);
    }
  }
  const auto count = static_cast<double>(std::max<int64_t>(measures.telling, 1));
  measures.noise = std::min(std::sqrt(squares / count), measures.worst);
  if (options.is_rounded) {
    // The share that is off by one is about how far the values were off before they were rounded.
    const double share = static_cast<double>(measures.ties) / count;
    measures.noise = std::max(measures.noise, share / std::max(moments_of(expected).second, 0.5));
  } else {
    measures.noise = std::max(measures.noise, faint_noise(given, expected, sizes.faint()));
  }
  if (measures.jumps == 0) {
    measures.noise = std::max(measures.noise, noise_about_offset(given, expected, options.slack));
    measures.is_off_beside_offset = noise_about_offset(given, expected, kLastBit) > 0;
  }
  const double lengths = std::sqrt(given_squares * expected_squares);
  measures.cosine = squares == 0 ? 1 : (lengths > 0 ? product / lengths : 0);
  return measures;
}

bool are_probabilities(Values values, int64_t row) {
  for (size_t first = 0; first < values.size(); first += row) {
    const Values own = values.subspan(first, row);
    if (!(std::abs(std::accumulate(own.begin(), own.end(), 0.0) - 1) < 1e-2) ||
        std::ranges::min(own) < 0) {
      return false;
    }
  }
  return true;
}

/// fp16 keeps too few bits of a probability below this for its logarithm to mean much.
constexpr double kLeastProbability = 0x1p-18;

/// The logarithms of the probabilities that a row holds, or stands for.
std::vector<double> log_probabilities(Values row, bool is_probability) {
  std::vector<double> logs(row.begin(), row.end());
  if (is_probability) {
    std::ranges::transform(logs, logs.begin(),
                           [](double p) { return std::log(std::max(p, 0.0) + kLeastProbability); });
  }
  const double top = std::ranges::max(logs);
  double total = 0;
  for (const double value : logs) {
    total += std::exp(value - top);
  }
  const double shift = top + std::log(total);
  std::ranges::transform(logs, logs.begin(), [&](double value) { return value - shift; });
  return logs;
}

/// Nothing unless the expected rows favour some choices, at a spread that logits have.
std::optional<Choices> measure_choices(Values given, Values expected, int64_t row,
                                       bool is_probability) {
  constexpr double kLeastLead = 0.05;
  constexpr double kWidestSpread = 60;
  Choices choices;
  double lead = 0;
  double spread = 0;
  for (size_t first = 0; first < given.size(); first += row, ++choices.rows) {
    const std::vector<double> ours = log_probabilities(given.subspan(first, row), is_probability);
    const std::vector<double> right =
        log_probabilities(expected.subspan(first, row), is_probability);
    double depth = 0;
    double unmasked = 0;
    for (size_t i = 0; i < right.size(); ++i) {
      if (is_ordinary(right[i])) {
        choices.kl += std::exp(right[i]) * (right[i] - std::max(ours[i], kHighestMask));
        depth -= right[i];
        ++unmasked;
      }
    }
    const auto top = std::ranges::max_element(right);
    const bool is_changed = right[std::ranges::max_element(ours) - ours.begin()] < *top;
    const bool is_sure = std::exp(*top) >= 0.9;
    choices.changed += is_changed ? 1 : 0;
    choices.sure_rows += is_sure ? 1 : 0;
    choices.sure_changed += is_sure && is_changed ? 1 : 0;
    lead += std::exp(*top) - 1 / static_cast<double>(row);
    spread += depth / unmasked;
  }
  const auto rows = static_cast<double>(choices.rows);
  choices.kl = std::max(choices.kl / rows, 0.0);
  const bool are_logits = lead / rows >= kLeastLead && spread / rows <= kWidestSpread;
  return is_probability || are_logits ? std::optional(choices) : std::nullopt;
}

/// `given`, with each row moved by its mean error.
std::vector<double> centred_on(Values given, Values expected, int64_t row) {
  std::vector<double> moved(given.begin(), given.end());
  for (size_t first = 0; first < moved.size(); first += row) {
    double sum = 0;
    double count = 0;
    for (size_t i = first; i < first + row; ++i) {
      const bool counts = is_ordinary(expected[i]) && is_ordinary(given[i]);
      sum += counts ? given[i] - expected[i] : 0;
      count += counts ? 1 : 0;
    }
    for (double& value : std::span(moved).subspan(first, row)) {
      value -= sum / std::max(count, 1.0);
    }
  }
  return moved;
}

/// The noise in the logits behind probabilities, which one large probability cannot hide.
double logit_noise(Values given, Values expected) {
  // Of a trained classifier's logits.
  constexpr double kUsualSpread = 3;
  double squares = 0;
  double count = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (std::max(given[i], expected[i]) > kLeastProbability) {
      const double gap = std::log((std::max(given[i], 0.0) + kLeastProbability) /
                                  (expected[i] + kLeastProbability));
      squares += gap * gap;
      ++count;
    }
  }
  return std::sqrt(squares / count) / kUsualSpread;
}

}  // namespace

double Measures::signal_to_noise_db() const {
  return -20 * std::log10(noise);
}

bool is_ordinary(double value) {
  return std::isfinite(value) && value > kHighestMask;
}

double typical_size(Values values) {
  return Sizes(values).typical();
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
