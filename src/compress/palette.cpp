#include "compress/palette.h"

#include <utility>

namespace aneroid::compress {

Histogram::Histogram(float peak, int bins)
    : middle_(static_cast<float>(bins) / 2),
      reach_((middle_ - 1) * (middle_ - 1) / std::max(peak, 1e-20F)),
      bins_(bins) {}

void Histogram::merge(const Histogram& other) {
  for (size_t i = 0; i < bins_.size(); ++i) {
    bins_[i].weight += other.bins_[i].weight;
    bins_[i].sum += other.bins_[i].sum;
    bins_[i].squares += other.bins_[i].squares;
  }
}

Clustering::Clustering(const Histogram& histogram, int most_entries) : totals_(1) {
  for (const Histogram::Moments& bin : histogram.bins_) {
    if (const Histogram::Moments last = totals_.back(); last.weight + bin.weight > last.weight) {
      totals_.push_back({last.weight + bin.weight, last.sum + bin.sum, last.squares + bin.squares});
    }
  }
  const int bins = static_cast<int>(totals_.size()) - 1;
  std::vector<double> best(bins + 1);
  for (int end = 1; end <= bins; ++end) {
    best[end] = error_of(0, end);
  }
  errors_ = {best[bins]};
  starts_.emplace_back(bins + 1);
  for (int entries = 2; entries <= std::min(most_entries, bins); ++entries) {
    const std::vector<double> fewer = best;
    starts_.emplace_back(bins + 1);
    extend(fewer, best, entries, bins, entries - 1, bins - 1);
    errors_.push_back(best[bins]);
  }
}

double Clustering::error_of(int begin, int end) const {
  const double sum = totals_[end].sum - totals_[begin].sum;
  return totals_[end].squares - totals_[begin].squares -
         sum * sum / (totals_[end].weight - totals_[begin].weight);
}

void Clustering::extend(const std::vector<double>& fewer, std::vector<double>& best, int first,
                        int last, int low, int high) {
  if (first > last) {
    return;
  }
  // The last cluster starts no earlier for a later end, nor with one more cluster before it.
  const int end = (first + last) / 2;
  const int latest = std::min(high, end - 1);
  int chosen = latest;
  best[end] = INFINITY;
  for (int start = std::clamp(starts_.end()[-2][end], low, latest); start <= latest; ++start) {
    if (const double error = fewer[start] + error_of(start, end); error < best[end]) {
      best[end] = error;
      chosen = start;
    }
  }
  starts_.back()[end] = chosen;
  extend(fewer, best, first, end - 1, low, chosen);
  extend(fewer, best, end + 1, last, chosen, high);
}

double Clustering::error(int entries) const {
  return std::max(errors_[std::min<size_t>(entries, errors_.size()) - 1], 0.0);
}

std::vector<float> Clustering::palette(int entries) const {
  std::vector<float> means(std::min<size_t>(entries, starts_.size()));
  int end = static_cast<int>(totals_.size()) - 1;
  for (size_t i = means.size(); end > 0 && i-- > 0;) {
    const int start = starts_[i][end];
    means[i] = static_cast<float>((totals_[end].sum - totals_[start].sum) /
                                  (totals_[end].weight - totals_[start].weight));
    end = start;
  }
  means.resize(entries, means.back());
  std::ranges::sort(means);
  return means;
}

Levels::Levels(std::vector<float> values) : values_(std::move(values)) {
  constexpr size_t kCellsPerValue = 64;
  for (size_t i = 1; i < values_.size(); ++i) {
    borders_.push_back((values_[i - 1] + values_[i]) / 2);
  }
  borders_.push_back(INFINITY);
  firsts_.resize(kCellsPerValue * values_.size());
  last_cell_ = static_cast<float>(firsts_.size() - 1);
  const float span = values_.back() - values_[0];
  density_ = span > 0 ? last_cell_ / span : 0;
  uint8_t index = 0;
  for (size_t cell = 0; cell < firsts_.size(); ++cell) {
    while (values_[0] + span * static_cast<float>(cell) / last_cell_ > borders_[index]) {
      ++index;
    }
    firsts_[cell] = index;
  }
}

}  // namespace aneroid::compress
