#include "runtime/kernels/conv.h"

#include "kernels/harness.h"

namespace aneroid::kernels {
namespace {

/// The index within a channel that `tap` reads for `position`, or -1 in the padding.
int64_t source_index(const ConvShape& shape, int64_t position, int64_t tap) {
  int64_t index = 0;
  int64_t pitch = 1;
  for (int i = 2; i >= 0; --i) {
    const ConvAxis& axis = shape.axes[i];
    const int64_t at = position % axis.output() * axis.stride + tap % axis.kernel * axis.dilation -
                       axis.pad_before;
    if (at < 0 || at >= axis.input) {
      return -1;
    }
    index += at * pitch;
    pitch *= axis.input;
    position /= axis.output();
    tap /= axis.kernel;
  }
  return index;
}

void check_conv(const ConvShape& shape, bool has_bias) {
  const auto& [depth, height, width] = shape.axes;
  const int64_t inputs = depth.input * height.input * width.input;
  const int64_t outputs = depth.output() * height.output() * width.output();
  const int64_t taps = depth.kernel * height.kernel * width.kernel;
  const int64_t fan_in = shape.in_channels / shape.groups;
  const std::vector<float> x = random_floats(shape.batch * shape.in_channels * inputs, 1);
  const std::vector<float> weights = random_floats(shape.out_channels * fan_in * taps, 2);
  const std::vector<float> bias = random_floats(shape.out_channels, 3);

  std::vector<ExactSum> expected(shape.batch * shape.out_channels * outputs);
  for (int64_t index = 0; index < std::ssize(expected); ++index) {
    const int64_t filter = index / outputs % shape.out_channels;
    const int64_t first_channel = index / outputs / (shape.out_channels / shape.groups) * fan_in;
    expected[index].add(has_bias ? bias[filter] : 0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = source_index(shape, index % outputs, tap);
      for (int64_t channel = 0; source >= 0 && channel < fan_in; ++channel) {
        const double weight = weights[(filter * fan_in + channel) * taps + tap];
        expected[index].add(weight * x[(first_channel + channel) * inputs + source]);
      }
    }
  }
  expect_sums(expected, [&](ThreadPool& pool, float* y) {
    conv(pool, shape, x.data(), weights.data(), has_bias ? bias.data() : nullptr, y);
  });
}

TEST(Conv, SizesItsOutput) {
  EXPECT_EQ((ConvAxis{224, 7, 2, 1, 3, 3}.output()), 112);
  EXPECT_EQ((ConvAxis{10, 3, 1, 4, 0, 1}.output()), 3);
  EXPECT_EQ((ConvAxis{2, 3, 2}.output()), 0);
}

TEST(Conv, MatchesItsTwinOnCommonLayers) {
  const ConvAxis pointwise{13};
  const ConvAxis same{30, 3, 1, 1, 1, 1};
  const ConvAxis halving{33, 3, 2, 1, 0, 1};
  const ConvAxis small{7, 3, 1, 1, 1, 1};
  check_conv({2, 12, 14, 2, {{{}, pointwise, pointwise}}}, true);
  check_conv({1, 40, 20, 1, {}}, true);
  check_conv({1, 3, 8, 1, {{{}, same, same}}}, true);
  check_conv({1, 3, 8, 1, {{{}, halving, halving}}}, false);
  check_conv({1, 60, 100, 1, {{{}, small, small}}}, true);
  check_conv({2, 5, 5, 5, {{{}, same, same}}}, true);
  check_conv({1, 5, 10, 5, {{{}, halving, halving}}}, false);
}

TEST(Conv, MatchesItsTwinOnRandomShapes) {
  std::mt19937 engine(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(engine() % most); };
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const int64_t groups = up_to(3);
    ConvShape shape{up_to(2), groups * up_to(2), groups * up_to(5), groups};
    const int rank = 1 + round % 3;
    for (int i = 3 - rank; i < 3; ++i) {
      shape.axes[i] = {up_to(rank == 1 ? 200 : 40 / (rank * rank)),
                       up_to(4),
                       up_to(3),
                       up_to(3),
                       up_to(4) - 1,
                       up_to(4) - 1};
    }
    check_conv(shape, round % 2 == 0);
  }
}

}  // namespace
}  // namespace aneroid::kernels
