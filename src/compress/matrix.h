#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "ir/tensor.h"
#include "support/interruption.h"
#include "support/thread_pool.h"

// A weight as rows of floats, of which only a few are in memory at once.
namespace aneroid::compress {

/// A multiple of 8, so that a block of packed codes is whole bytes.
constexpr int64_t kBlockRows = 128;

/// Some rows of a weight, in fp32.
class RowBlock {
 public:
  RowBlock(const Tensor& weight, int64_t first, int64_t end)
      : first(first),
        count(end - first),
        columns(weight.count() / weight.shape()[0]),
        values_(weight.elements(first * columns, count * columns).as(DType::F32)) {}

  const float* data() const { return values_.data<float>(); }
  /// Counted from the block's first.
  std::span<const float> row(int64_t i) const {
    return {data() + i * columns, static_cast<size_t>(columns)};
  }

  const int64_t first;
  const int64_t count;
  const int64_t columns;

 private:
  Tensor values_;
};

/// `weight` in a form whose rows can be read without computing the others each time.
inline Tensor readable_by_rows(const Tensor& weight) {
  return weight.is_streamed() ? weight : weight.as(weight.dtype());
}

/// Calls `visit` with each block of the rows from `first` to `end`, in order.
template <typename Visit>
void for_each_block(const Tensor& weight, int64_t first, int64_t end, Visit visit) {
  for (; first < end; first += kBlockRows) {
    Interruptible::poll();
    visit(RowBlock(weight, first, std::min(first + kBlockRows, end)));
  }
}

/// The same for all rows, on any thread and in any order.
template <typename Visit>
void for_each_block(ThreadPool& pool, const Tensor& weight, Visit visit) {
  const int64_t rows = weight.shape()[0];
  pool.parallel_for((rows + kBlockRows - 1) / kBlockRows, [&](int64_t i) {
    for_each_block(weight, i * kBlockRows, std::min((i + 1) * kBlockRows, rows), visit);
  });
}

/// Has `add` put each block into one of a few copies of `empty`, and returns those. The rows of a
/// copy do not depend on the threads, so neither does a sum of them.
template <typename Sum, typename Add>
std::vector<Sum> sum_blocks(ThreadPool& pool, const Tensor& weight, const Sum& empty, Add add) {
  constexpr int64_t kMostParts = 8;
  const int64_t rows = weight.shape()[0];
  const int64_t parts = std::clamp<int64_t>(rows / kBlockRows * 2, 1, kMostParts);
  std::vector<Sum> sums(parts, empty);
  pool.parallel_for(parts, [&](int64_t i) {
    for_each_block(weight, rows * i / parts, rows * (i + 1) / parts,
                   [&](const RowBlock& block) { add(sums[i], block); });
  });
  return sums;
}

/// The middle one of the positive values, or 1 if there is none.
inline float positive_median(std::vector<float> values) {
  std::erase_if(values, [](float value) { return !(value > 0); });
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.empty() ? 1 : *middle;
}

}  // namespace aneroid::compress
