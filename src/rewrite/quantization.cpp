#include "rewrite/quantization.h"

#include <algorithm>
#include <cmath>

#include "rewrite/encoding.h"
#include "support/error.h"
#include "support/small_floats.h"
#include "support/thread_pool.h"

namespace aneroid {
namespace {

/// Small enough to stay in a core's cache between conversion and use.
constexpr int64_t kRun = 1 << 13;
/// How much of a weight that is computed as it is read is in memory at once.
constexpr int64_t kPart = 1 << 19;

/// Calls `visit` with the position, the values as fp32 and the length of each run of a range.
template <typename Visit>
void for_each_run(const Tensor& weight, int64_t first, int64_t count, Visit visit) {
  const Tensor range = weight.narrowest().elements(first, count);
  for (int64_t done = 0; done < count; done += kRun) {
    const Tensor run = range.elements(done, std::min(kRun, count - done)).as(DType::F32);
    visit(first + done, run.data<float>(), run.count());
  }
}

/// For each group of `length` elements, the bits of its largest magnitude.
std::vector<int32_t> group_peaks(const Tensor& weight, int64_t length) {
  std::vector<int32_t> peaks(weight.count() / length);
  // Whole groups, so that no two tasks share a peak.
  const int64_t step =
      weight.is_streamed() ? (kPart + length - 1) / length * length : weight.count();
  ThreadPool().parallel_for((weight.count() + step - 1) / step, [&](int64_t task) {
    for_each_run(weight, task * step, std::min(step, weight.count() - task * step),
                 [&](int64_t position, const float* values, int64_t count) {
                   encoding::raise_peaks({values, count, position, length}, peaks.data());
                 });
  });
  return peaks;
}

Bytes packed(const Tensor& codes, DType dtype) {
  if (dtype != DType::I4 || codes.count() % 2 != 0) {
    return codes.as(dtype).bytes();
  }
  Tensor pairs = Tensor::allocate(DType::U8, {codes.count() / 2});
  encoding::pack_pairs(codes.data<uint8_t>(), pairs.count(), pairs.mutable_data<uint8_t>());
  return pairs.bytes();
}

}  // namespace

QuantizedWeight quantize_evenly(const Tensor& weight, DType dtype, int64_t group) {
  Shape groups(weight.rank(), 1);
  groups[0] = weight.shape()[0];
  groups[1] = group == 0 ? 1 : weight.shape()[1] / group;
  const int64_t length = weight.count() / element_count(groups);
  const std::vector<int32_t> peaks = group_peaks(weight, length);
  Tensor scales = Tensor::allocate(DType::F16, groups);
  // The peak lands just short of rounding past the largest code.
  const float reach = dtype == DType::I4 ? 7.49F : 127.25F;
  for (size_t i = 0; i < peaks.size(); ++i) {
    const float scale = std::bit_cast<float>(peaks[i]) / reach;
    require(scale < kHalfMax, "a weight is infinite, NaN or too large to quantise");
    const uint16_t half = float_to_half(scale);
    scales.mutable_data<uint16_t>()[i] = half + (half_to_float(half) < scale || half == 0 ? 1 : 0);
  }
  const auto produce = [=](int64_t first, int64_t total) {
    Tensor codes = Tensor::allocate(DType::I8, {total});
    for_each_run(weight, first, total, [&](int64_t position, const float* values, int64_t count) {
      encoding::encode({values, count, position, length}, scales.data<uint16_t>(),
                       codes.mutable_data<int8_t>() + (position - first));
    });
    return packed(codes, dtype);
  };
  return {Tensor::streamed(dtype, weight.shape(), produce), scales};
}

}  // namespace aneroid
