#include "verdict/choices.h"

#include <algorithm>
#include <vector>

#include "runtime/kernels/rows.h"

namespace aneroid {
namespace {

/// fp16 keeps too few bits of a probability below this for its logarithm to mean much.
constexpr double kLeastProbability = 0x1p-18;

/// One row after another, as the distribution that it holds or stands for.
class Distribution {
 public:
  Distribution(int64_t size, bool is_probability)
      : logs_(is_probability ? size : 0), shares_(size < kLongRow ? 0 : size) {}

  void read(Values row) {
    if (!logs_.empty()) {
      std::ranges::transform(row, logs_.begin(), [](double p) {
        return static_cast<float>(std::log(std::max(p, 0.0) + kLeastProbability));
      });
    }
    logits_ = logs_.empty() ? row : Values(logs_);
    const int64_t size = std::ssize(row);
    const auto top = std::ranges::find(logits_, kernels::largest_of_row(logits_.data(), size));
    top_ = top == logits_.end() ? 0 : top - logits_.begin();
    shift_ = logits_[top_];
    if (shares_.empty()) {
      double total = 0;
      std::ranges::for_each(logits_, [&](double logit) { total += std::exp(logit - shift_); });
      shift_ += std::log(total);
    } else {
      kernels::softmax_row(logits_.data(), size, shares_.data());
      shift_ -= std::log(double{shares_[top_]});
    }
  }

  size_t top() const { return top_; }
  double probability(size_t i) const {
    return shares_.empty() ? std::exp(log_probability(i)) : shares_[i];
  }
  double log_probability(size_t i) const { return logits_[i] - shift_; }

 private:
  /// From here on the exponentials take the time, so the fp32 kernel makes them.
  static constexpr int64_t kLongRow = 256;

  std::vector<float> logs_;
  std::vector<float> shares_;
  Values logits_;
  size_t top_ = 0;
  double shift_ = 0;
};

}  // namespace

bool are_probabilities(Values values, int64_t row) {
  for (size_t first = 0; first < values.size(); first += row) {
    const Values own = values.subspan(first, row);
    if (!(std::abs(kernels::sum_of_row(own.data(), row) - 1) < 1e-2) || std::ranges::min(own) < 0) {
      return false;
    }
  }
  return true;
}

std::optional<Choices> measure_choices(Values given, Values expected, int64_t row,
                                       bool is_probability) {
  constexpr double kLeastLead = 0.05;
  constexpr double kWidestSpread = 60;
  Choices choices;
  double lead = 0;
  double spread = 0;
  Distribution ours(row, is_probability);
  Distribution right(row, is_probability);
  for (size_t first = 0; first < given.size(); first += row, ++choices.rows) {
    ours.read(given.subspan(first, row));
    right.read(expected.subspan(first, row));
    double kl = 0;
    double depth = 0;
    int64_t unmasked = 0;
    for (int64_t i = 0; i < row; ++i) {
      if (const double log = right.log_probability(i); is_ordinary(log)) {
        kl += right.probability(i) * (log - std::max(ours.log_probability(i), kHighestMask));
        depth -= log;
        ++unmasked;
      }
    }
    const bool is_changed = right.log_probability(ours.top()) < right.log_probability(right.top());
    const bool is_sure = right.probability(right.top()) >= 0.9;
    choices.kl += kl;
    choices.changed += is_changed ? 1 : 0;
    choices.sure_rows += is_sure ? 1 : 0;
    choices.sure_changed += is_sure && is_changed ? 1 : 0;
    lead += right.probability(right.top()) - 1 / static_cast<double>(row);
    spread += depth / static_cast<double>(unmasked);
  }
  const auto rows = static_cast<double>(choices.rows);
  choices.kl = std::max(choices.kl / rows, 0.0);
  const bool are_logits = lead / rows >= kLeastLead && spread / rows <= kWidestSpread;
  return is_probability || are_logits ? std::optional(choices) : std::nullopt;
}

double logit_noise(Values given, Values expected) {
  // Of a trained classifier's logits.
  constexpr double kUsualSpread = 3;
  double squares = 0;
  double count = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (std::max(given[i], expected[i]) > kLeastProbability) {
      const double gap = std::log((std::max(given[i], 0.0F) + kLeastProbability) /
                                  (expected[i] + kLeastProbability));
      squares += gap * gap;
      ++count;
    }
  }
  return std::sqrt(squares / count) / kUsualSpread;
}

}  // namespace aneroid
