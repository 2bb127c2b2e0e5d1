#include "rewrite/quantization.h"

#include <gtest/gtest.h>

#include "kernels/harness.h"

namespace aneroid {
namespace {

void expect_nearest_codes(const Tensor& weight, DType dtype, int64_t group) {
  const QuantizedWeight stored = quantize_evenly(weight, dtype, group);
  const std::vector<double> values = weight.to_reals();
  const std::vector<double> codes = stored.codes.to_reals();
  const std::vector<double> scales = stored.scales.to_reals();
  const size_t length = values.size() / scales.size();
  std::vector<double> peaks(scales.size());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_NEAR(codes[i], values[i] / scales[i / length], 0.5001) << i;
    peaks[i / length] = std::max(peaks[i / length], std::abs(codes[i]));
  }
  EXPECT_EQ(peaks, std::vector<double>(scales.size(), dtype == DType::I4 ? 7 : 127));
}

TEST(Quantization, UsesTheWholeRangeOfEachGroupOnEveryTarget) {
  // Rows of less than a vector, of some vectors and a rest, and longer than one run.
  for (const int64_t width : {9, 99, 8199}) {
    const std::vector<float> values = kernels::random_floats(3 * width, 1);
    const Tensor weight =
        Tensor::from_reals(DType::F16, {3, width}, {values.begin(), values.end()});
    kernels::on_every_target([&] {
      for (const DType dtype : {DType::I4, DType::I8}) {
        expect_nearest_codes(weight, dtype, 0);
        expect_nearest_codes(weight.lazily_as(DType::F32), dtype, 9);
      }
    });
  }
}

}  // namespace
}  // namespace aneroid
