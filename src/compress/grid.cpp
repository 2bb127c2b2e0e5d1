#include "compress/grid.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "compress/matrix.h"
#include "rewrite/quantization.h"
#include "support/error.h"
#include "support/small_floats.h"

namespace aneroid::compress {
namespace {

float as_half(float value) {
  return half_to_float(float_to_half(value));
}

Levels integers_of(DType dtype) {
  const int lowest = dtype == DType::I4 ? -8 : -127;
  std::vector<float> values((1 << (bits_of(dtype) - 1)) - lowest);
  std::iota(values.begin(), values.end(), static_cast<float>(lowest));
  return Levels(std::move(values));
}

}  // namespace

double Form::bytes(const Shape& shape) const {
  const int64_t count = element_count(shape);
  int64_t halves = is_scaled ? shape[0] : 0;
  if (scheme.is_even()) {
    halves = shape[0] * (scheme.group == 0 ? 1 : shape[1] / scheme.group);
  } else if (scheme.is_palette()) {
    halves += (scheme.group == 0 ? 1 : shape[0] / scheme.group) << scheme.bits();
  }
  return static_cast<double>(byte_size(scheme.dtype, count) + 2 * halves);
}

GridFitter::GridFitter(ThreadPool& pool, Tensor weight, Importance importance)
    : pool_(pool),
      weight_(std::move(weight)),
      importance_(importance),
      peaks_(importance.rows.size()),
      row_scales_(importance.rows.size()) {
  for_each_block(pool, weight_, [&](const RowBlock& block) {
    for (int64_t i = 0; i < block.count; ++i) {
      float peak = 0;
      float squares = 0;
      for (const float value : block.row(i)) {
        peak = std::max(peak, std::abs(value));
        squares += value * value;
      }
      require(peak < kHalfMax && !std::isnan(squares),
              "a weight is infinite, NaN or too large to quantise");
      peaks_[block.first + i] = peak;
      // Between the size that suits most of the row and the one that reaches its outliers.
      row_scales_[block.first + i] =
          std::pow(peak, 0.75F) * std::pow(squares / static_cast<float>(block.columns), 0.125F);
    }
  });
  // No scale is below 1, so a sum is never larger before its scale than after. Nor may it be much
  // smaller, or fp16 would lose it, so the faintest rows share a scale.
  const float least = std::max(positive_median(row_scales_) / 8, std::ranges::min(row_scales_));
  for (float& scale : row_scales_) {
    scale = as_half(std::clamp(scale / least, 1.0F, 1024.0F));
  }
}

std::vector<float> GridFitter::scales_for(const Form& form) const {
  if (!form.scheme.is_even()) {
    return form.is_scaled ? row_scales_ : std::vector<float>(peaks_.size(), 1);
  }
  const std::vector<double> scales =
      quantize_evenly(weight_, form.scheme.dtype, form.scheme.group).scales.to_reals();
  return {scales.begin(), scales.end()};
}

Histogram GridFitter::histogram(const std::vector<float>& scales, int bins, int64_t first,
                                int64_t end) const {
  float peak = 0;
  for (int64_t row = first; row < end; ++row) {
    peak = std::max(peak, peaks_[row] / scales[row]);
  }
  const auto add = [&](Histogram& sum, const RowBlock& block) {
    for (int64_t i = 0; i < block.count; ++i) {
      const int64_t row = first + block.first + i;
      const float inverse = 1 / scales[row];
      const double weight = double{importance_.rows[row]} * scales[row] * scales[row];
      const float* column = importance_.columns.data();
      for (const float value : block.row(i)) {
        sum.add(value * inverse, weight * *column++);
      }
    }
  };
  std::vector<Histogram> parts =
      sum_blocks(pool_, weight_.rows(first, end), Histogram(peak, bins), add);
  std::for_each(parts.begin() + 1, parts.end(), [&](const auto& part) { parts[0].merge(part); });
  return std::move(parts[0]);
}

Grid GridFitter::fit(const Form& form) const {
  Grid grid{scales_for(form)};
  if (form.scheme.is_even()) {
    grid.levels = {integers_of(form.scheme.dtype)};
    return grid;
  }
  const int entries = 1 << form.scheme.bits();
  const int64_t rows = form.scheme.group == 0 ? std::ssize(peaks_) : form.scheme.group;
  grid.levels.assign(peaks_.size() / rows, Levels({0}));
  pool_.parallel_for(std::ssize(grid.levels), [&](int64_t i) {
    const Histogram values =
        histogram(grid.scales, std::max(32 * entries, 1024), i * rows, (i + 1) * rows);
    std::vector<float> palette = Clustering(values, entries).palette(entries);
    std::ranges::transform(palette, palette.begin(), as_half);
    grid.levels[i] = Levels(std::move(palette));
  });
  return grid;
}

double GridFitter::cost_of_even(const Form& form) const {
  const std::vector<float> scales = scales_for(form);
  const size_t blocks = scales.size() / peaks_.size();
  double sum = 0;
  for (size_t i = 0; i < scales.size(); ++i) {
    sum += double{importance_.rows[i / blocks]} * scales[i] * scales[i] / 12;
  }
  return sum * std::accumulate(importance_.columns.begin(), importance_.columns.end(), 0.0) /
         static_cast<double>(blocks);
}

std::vector<double> GridFitter::costs(std::span<const Form> forms) const {
  // Past this, twice the entries give a quarter of the error.
  constexpr int kMostEntries = 64;
  const int64_t rows = std::ssize(peaks_);
  std::array<std::optional<Clustering>, 2> clusterings;
  const auto cost_of = [&](const Form& form) {
    if (form.scheme.is_plain()) {
      return 0.0;
    }
    if (form.scheme.is_even()) {
      return cost_of_even(form);
    }
    std::optional<Clustering>& clustering = clusterings[form.is_scaled ? 1 : 0];
    if (!clustering) {
      clustering.emplace(histogram(scales_for(form), 16 * kMostEntries, 0, rows), kMostEntries);
    }
    const int entries = 1 << form.scheme.bits();
    const double finer = std::max(entries / kMostEntries, 1);
    return clustering->error(std::min(entries, kMostEntries)) / (finer * finer);
  };
  std::vector<double> result;
  std::ranges::transform(forms, std::back_inserter(result), cost_of);
  return result;
}

}  // namespace aneroid::compress
