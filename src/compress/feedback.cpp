#include "compress/feedback.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "compress/loops.h"
#include "compress/matrix.h"
#include "runtime/kernels/matmul.h"
#include "support/error.h"

namespace aneroid::compress {
namespace {

/// The columns whose shares of earlier work are found by one matrix product.
constexpr int64_t kPanel = 96;

}  // namespace

Feedback::Feedback(int64_t columns) : order_(columns), pivots_(columns, 1) {
  std::iota(order_.begin(), order_.end(), 0);
}

Feedback::Feedback(ThreadPool& pool, const Tensor& covariance) : Feedback(covariance.shape()[0]) {
  const int64_t size = std::ssize(order_);
  std::ranges::stable_sort(order_, {},
                           [&](int64_t i) { return covariance.data<float>()[i * (size + 1)]; });
  // Where a few inputs are huge, fp32 may need a heavier diagonal to stay positive.
  for (const float boost : {1e-5F, 1e-4F, 1e-3F, 1e-2F, 0.1F, 1.0F}) {
    if (factor(pool, covariance, boost)) {
      return;
    }
  }
  fail("its inputs are too large to calibrate on");
}

bool Feedback::factor(ThreadPool& pool, const Tensor& covariance, float boost) {
  const int64_t size = std::ssize(order_);
  upper_.resize(size * size);
  pool.parallel_for(size, [&](int64_t row) {
    const float* from = covariance.data<float>() + order_[row] * size;
    for (int64_t column = row; column < size; ++column) {
      upper_[row * size + column] = from[order_[column]];
    }
    upper_[row * (size + 1)] *= 1 + boost;
    pivots_[row] = upper_[row * (size + 1)] * boost / 2;  // The least that it can truly be.
  });
  for (int64_t first = 0; first < size; first += kPanel) {
    Interruptible::poll();
    if (!factor_band(pool, first, std::min(first + kPanel, size))) {
      return false;
    }
  }
  return true;
}

bool Feedback::factor_band(ThreadPool& pool, int64_t first, int64_t end) {
  const int64_t size = std::ssize(order_);
  const int64_t width = size - first;
  std::vector<float> factors((end - first) * end);
  std::vector<float> earlier((end - first) * width);
  transpose({&upper_[first], size}, first, end - first, {factors.data(), end});
  for (int64_t i = 0; i < end - first; ++i) {
    multiply({&factors[i * end], static_cast<size_t>(first)}, pivots_.data(), &factors[i * end]);
  }
  kernels::matmul(pool, {.m = end - first, .n = width, .k = first, .lda = end, .ldb = size},
                  {factors.data(), &upper_[first], earlier.data()});

  ThreadPool alone(1);
  std::vector<float> taken(width);
  for (int64_t row = first; row < end; ++row) {
    for (int64_t above = first; above < row; ++above) {
      factors[above - first] = upper_[above * size + row] * pivots_[above];
    }
    kernels::matmul(alone, {.m = 1, .n = size - row, .k = row - first, .ldb = size},
                    {factors.data(), &upper_[first * size + row], taken.data(),
                     &earlier[(row - first) * (width + 1)]});
    const std::span<float> own(&upper_[row * (size + 1)], size - row);
    accumulate({taken.data(), own.size()}, own.data(), -1);
    if (!(own[0] > pivots_[row])) {
      return false;
    }
    pivots_[row] = own[0];
    std::ranges::transform(own, own.begin(),
                           [inverse = 1 / own[0]](float value) { return value * inverse; });
  }
  return true;
}

std::vector<float> Feedback::column_costs() const {
  std::vector<float> costs(order_.size());
  for (size_t i = 0; i < costs.size(); ++i) {
    costs[order_[i]] = pivots_[i];
  }
  return costs;
}

/// Rounds a block of rows, which it holds by columns so that all of them move together.
class Feedback::BlockRounding {
 public:
  BlockRounding(const Feedback& feedback, const RowBlock& block, const Grid& grid, int64_t rows)
      : feedback_(feedback),
        grid_(grid),
        first_(block.first),
        count_(block.count),
        size_(block.columns),
        blocks_(std::ssize(grid.scales) / rows),
        values_(count_ * size_),
        errors_(count_ * size_),
        damage_(count_),
        codes_(count_ * size_) {
    transpose({block.data(), size_}, count_, size_, {values_.data(), count_});
    for (int64_t i = 0; i < count_; ++i) {
      levels_.push_back(&grid.levels[(first_ + i) * std::ssize(grid.levels) / rows]);
    }
    for (int64_t end = size_; end > 0; end -= kPanel) {
      round_panel(std::max<int64_t>(end - kPanel, 0), end);
    }
  }

  /// By rows. Integers count from the lowest level, which is their value.
  Tensor codes(DType dtype) const {
    const bool is_even = is_signed_integer(dtype);
    const int lowest = is_even ? static_cast<int>(grid_.levels[0].values()[0]) : 0;
    Tensor rows = Tensor::allocate(is_even ? DType::I8 : DType::U8, {count_ * size_});
    uint8_t* out = rows.mutable_data<uint8_t>();
    for (int64_t i = 0; i < count_; ++i) {
      for (int64_t column = 0; column < size_; ++column) {
        *out++ = static_cast<uint8_t>(codes_[column * count_ + i] + lowest);
      }
    }
    return rows.as(dtype);
  }

  const std::vector<float>& damage() const { return damage_; }

 private:
  /// Writes `rows` rows from `first` on of U, times the errors from `begin` to `end`, plus `base`.
  void pass_on(int64_t first, int64_t rows, int64_t begin, int64_t end, const float* base,
               float* out) {
    const int64_t depth = feedback_.upper_.empty() ? 0 : end - begin;
    const float* upper = depth == 0 ? nullptr : &feedback_.upper_[first * size_ + begin];
    kernels::matmul(alone_, {.m = rows, .n = count_, .k = depth, .lda = size_},
                    {upper, errors_.data() + begin * count_, out, base});
  }

  void round_panel(int64_t first, int64_t end) {
    std::vector<float> earlier((end - first) * count_);
    std::vector<float> shifts(count_);
    pass_on(first, end - first, end, size_, nullptr, earlier.data());
    for (int64_t place = end - 1; place >= first; --place) {
      pass_on(place, 1, place + 1, end, &earlier[(place - first) * count_], shifts.data());
      round_column(place, shifts.data());
    }
  }

  void round_column(int64_t place, const float* shifts) {
    const int64_t column = feedback_.order_[place];
    const float pivot = feedback_.pivots_[place];
    const float* scales = &grid_.scales[first_ * blocks_ + column * blocks_ / size_];
    const float* values = &values_[column * count_];
    float* errors = &errors_[place * count_];
    uint8_t* codes = &codes_[column * count_];
    for (int64_t i = 0; i < count_; ++i) {
      const float scale = scales[i * blocks_];
      const float wanted = values[i] + shifts[i];
      const uint8_t code = levels_[i]->nearest(wanted / scale);
      const float rounded = levels_[i]->values()[code] * scale;
      errors[i] = values[i] - rounded;
      damage_[i] += pivot * (wanted - rounded) * (wanted - rounded);
      codes[i] = code;
    }
  }

  const Feedback& feedback_;
  const Grid& grid_;
  int64_t first_;
  int64_t count_;
  int64_t size_;
  /// The scales of each row.
  int64_t blocks_;
  ThreadPool alone_{1};
  std::vector<const Levels*> levels_;
  std::vector<float> values_;
  std::vector<float> errors_;
  std::vector<float> damage_;
  std::vector<uint8_t> codes_;
};

Feedback::Rounded Feedback::round(ThreadPool& pool, const Tensor& weight, const Grid& grid,
                                  DType dtype, std::span<const float> importance) const {
  Rounded result{Tensor::allocate(dtype, weight.shape())};
  std::vector<float> damage(importance.size());
  for_each_block(pool, weight, [&](const RowBlock& block) {
    const BlockRounding rounding(*this, block, grid, std::ssize(importance));
    const Bytes codes = rounding.codes(dtype).bytes();
    std::memcpy(
        result.codes.mutable_data<uint8_t>() + byte_size(dtype, block.first * block.columns),
        codes.data(), codes.size());
    std::ranges::copy(rounding.damage(), damage.begin() + block.first);
  });
  result.damage = std::inner_product(damage.begin(), damage.end(), importance.begin(), 0.0);
  return result;
}

}  // namespace aneroid::compress
