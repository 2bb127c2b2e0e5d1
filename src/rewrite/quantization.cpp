#include "rewrite/quantization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "rewrite/encoding.h"
#include "support/error.h"
#include "support/half_arrays.h"
#include "support/small_floats.h"
#include "support/thread_pool.h"

namespace aneroid {
namespace {

/// Small enough to stay in a core's cache between conversion and use.
constexpr int64_t kRun = 1 << 13;
/// For fp16, so short that the next runs arrive from memory while one is being worked on.
constexpr int64_t kHalfRun = 1 << 9;
/// How much of a weight that is computed as it is read is in memory at once.
constexpr int64_t kPart = 1 << 19;

/// Calls `visit` with the position, the values as fp32 and the length of each run of a range.
template <typename Visit>
void for_each_run(const Tensor& weight, int64_t first, int64_t count, Visit visit) {
  const Tensor range = weight.narrowest().elements(first, count);
  if (range.dtype() == DType::F16) {
    const Bytes halves = range.bytes();
    std::array<float, kHalfRun> run;
    for (int64_t done = 0; done < count; done += kHalfRun) {
      const int64_t size = std::min(kHalfRun, count - done);
      widen_halves(halves.data() + 2 * done, run.data(), size);
      visit(first + done, run.data(), size);
    }
    return;
  }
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
    Tensor packed = Tensor::allocate(DType::U8, {(total * bits_of(dtype) + 7) / 8});
    auto* out = packed.mutable_data<uint8_t>();
    const auto* halves = scales.data<uint16_t>();
    std::array<int8_t, kRun + 1> codes;
    for_each_run(weight, first, total, [&](int64_t position, const float* values, int64_t count) {
      const encoding::Run run{values, count, position, length};
      if (dtype != DType::I4) {
        return encoding::encode(run, halves, reinterpret_cast<int8_t*>(out + (position - first)));
      }
      encoding::encode(run, halves, codes.data());
      codes[count] = 0;  // Only the last run can be odd.
      encoding::pack_pairs(reinterpret_cast<const uint8_t*>(codes.data()), (count + 1) / 2,
                           out + (position - first) / 2);
    });
    return packed.bytes();
  };
  return {Tensor::streamed(dtype, weight.shape(), produce), scales};
}

}  // namespace aneroid
