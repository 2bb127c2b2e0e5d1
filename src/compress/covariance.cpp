#include "compress/covariance.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compress/loops.h"
#include "runtime/kernels/matmul.h"
#include "runtime/storage.h"
#include "support/error.h"

namespace aneroid::compress {
namespace {

constexpr int64_t kBand = 192;
constexpr int64_t kRowsAtOnce = 256;

/// For each tap of the window at `position`, its place in a channel; -1 in the padding.
std::vector<int64_t> taps_at(int64_t position, const std::vector<ops::Window>& windows) {
  std::vector<int64_t> taps = {0};
  int64_t inner = 1;
  for (const ops::Window& window : windows) {
    inner *= window.output;
  }
  for (const ops::Window& window : windows) {
    inner /= window.output;
    const int64_t start = position / inner % window.output * window.stride - window.pad_before;
    std::vector<int64_t> longer;
    for (const int64_t tap : taps) {
      for (int64_t i = 0; i < window.kernel; ++i) {
        const int64_t at = start + i * window.dilation;
        longer.push_back(tap < 0 || at < 0 || at >= window.input ? -1 : tap * window.input + at);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

}  // namespace

int64_t Covariance::bytes_for(int64_t columns) {
  return 4 * columns * ((columns + kBand) / 2 + kRowsAtOnce);
}

void Covariance::add_rows(ThreadPool& pool, const Tensor& x) {
  const Tensor values = x.as(DType::F32);
  for (int64_t first = 0; first < x.count(); first += kRowsAtOnce * columns_) {
    const float* start = values.data<float>() + first;
    waiting_.insert(waiting_.end(), start,
                    start + std::min(kRowsAtOnce * columns_, x.count() - first));
    if (std::ssize(waiting_) >= kRowsAtOnce * columns_) {
      flush(pool);
    }
  }
}

void Covariance::add_patches(ThreadPool& pool, const Tensor& x,
                             const std::vector<ops::Window>& windows) {
  // Neighbours say much the same, so more would only take longer.
  constexpr int64_t kMostPatches = 1024;
  int64_t positions = 1;
  int64_t area = 1;
  int64_t kernel = 1;
  for (const ops::Window& window : windows) {
    positions *= window.output;
    area *= window.input;
    kernel *= window.kernel;
  }
  const int64_t channels = columns_ / kernel;
  const int64_t total = x.count() / std::max<int64_t>(channels * area, 1) * positions;
  const int64_t count = std::min(total, kMostPatches);
  const Tensor values = x.as(DType::F32);
  Tensor patches = Tensor::zeros(DType::F32, {count, columns_});
  for (int64_t i = 0; i < count; ++i) {
    // The golden ratio keeps the sample from following the picture's rows.
    const double offset = std::fmod(static_cast<double>(samples_ + i) * std::numbers::phi, 1.0);
    const int64_t spacing = total / count;
    const int64_t patch =
        i * total / count + static_cast<int64_t>(offset * static_cast<double>(spacing));
    const std::vector<int64_t> taps = taps_at(patch % positions, windows);
    const float* channel = values.data<float>() + patch / positions * channels * area;
    float* out = patches.mutable_data<float>() + i * columns_;
    for (int64_t c = 0; c < channels; ++c, channel += area) {
      out = std::ranges::transform(taps, out, [&](int64_t tap) {
              return tap < 0 ? 0 : channel[tap];
            }).out;
    }
  }
  add_rows(pool, patches);
}

void Covariance::flush(ThreadPool& pool) {
  const int64_t rows = std::ssize(waiting_) / columns_;
  if (rows == 0) {
    return;
  }
  // This is called from inside runs, whose buffers are for values that die with them.
  const OwnBuffers buffers;
  for (int64_t first = std::ssize(bands_) * kBand; first < columns_; first += kBand) {
    bands_.push_back(
        Tensor::zeros(DType::F32, {std::min(kBand, columns_ - first), columns_ - first}));
  }
  pool.parallel_for(std::ssize(bands_), [&](int64_t i) {
    thread_local std::vector<float> turned;
    thread_local std::vector<float> product;
    const int64_t height = bands_[i].shape()[0];
    const float* start = waiting_.data() + i * kBand;
    turned.resize(height * rows);
    product.resize(bands_[i].count());
    transpose({start, columns_}, rows, height, {turned.data(), rows});
    kernels::matmul(pool, {.m = height, .n = bands_[i].shape()[1], .k = rows, .ldb = columns_},
                    {turned.data(), start, product.data()});
    accumulate(product, bands_[i].mutable_data<float>());
  });
  samples_ += rows;
  waiting_ = std::vector<float>();  // Unlike clearing, this frees it.
}

void Covariance::finish(ThreadPool& pool, Spill& spill) {
  flush(pool);
  std::ranges::for_each(bands_, [&](Tensor& band) { band = spill.keep(band); });
}

Tensor Covariance::dense() const {
  Tensor whole = Tensor::allocate(DType::F32, {columns_, columns_});
  const float share = 1 / static_cast<float>(samples_);
  for (int64_t i = 0; i < std::ssize(bands_); ++i) {
    const int64_t height = bands_[i].shape()[0];
    const int64_t width = bands_[i].shape()[1];
    float* corner = whole.mutable_data<float>() + i * kBand * (columns_ + 1);
    for (int64_t row = 0; row < height; ++row) {
      const float* sums = bands_[i].data<float>() + row * width;
      require(std::isfinite(sums[row]), "the inputs lead to NaN or infinity before it");
      std::transform(sums, sums + width, corner + row * columns_,
                     [&](float sum) { return sum * share; });
    }
    if (width > height) {
      transpose({corner + height, columns_}, height, width - height,
                {corner + height * columns_, columns_});
    }
  }
  return whole;
}

}  // namespace aneroid::compress
