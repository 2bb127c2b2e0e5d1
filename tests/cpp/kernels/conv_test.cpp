#include "runtime/kernels/conv.h"

#include "kernels/harness.h"

namespace aneroid::kernels {
namespace {

/// The element of an image of `elements` that `tap` meets for one of `positions`, or -1.
int64_t element_at(const Axes& axes, int64_t Axis::* positions, int64_t Axis::* elements,
                   int64_t position, int64_t tap) {
  int64_t index = 0;
  int64_t pitch = 1;
  for (int i = 2; i >= 0; --i) {
    const Axis& axis = axes[i];
    const int64_t at = position % axis.*positions * axis.stride +
                       tap % axis.kernel * axis.dilation - axis.pad_before;
    if (at < 0 || at >= axis.*elements) {
      return -1;
    }
    index += at * pitch;
    pitch *= axis.*elements;
    position /= axis.*positions;
    tap /= axis.kernel;
  }
  return index;
}

/// Adds what one tap carries between all the channels of an input and an output position.
void add_tap(const ConvShape& shape, const float* x, const float* weights, ExactSum* y) {
  const int64_t inputs = shape.in_channels / shape.groups;
  const int64_t outputs = shape.out_channels / shape.groups;
  for (int64_t out = 0; out < shape.out_channels; ++out) {
    for (int64_t i = 0; i < inputs; ++i) {
      const int64_t in = out / outputs * inputs + i;
      const int64_t filter = shape.is_transposed ? in * outputs + out % outputs : out * inputs + i;
      y[out].add(static_cast<double>(x[in]) * weights[filter * volume(shape.axes, &Axis::kernel)]);
    }
  }
}

void check_conv(ConvShape shape, bool has_bias) {
  for (Axis& axis : shape.axes) {
    const int64_t span = axis.dilation * (axis.kernel - 1) + 1 - axis.pad_before - axis.pad_after;
    axis.input = std::max(axis.input, span);
    axis.output = shape.is_transposed ? std::max<int64_t>((axis.input - 1) * axis.stride + span, 1)
                                      : (axis.input - span) / axis.stride + 1;
  }
  const int64_t inputs = volume(shape.axes, &Axis::input);
  const int64_t outputs = volume(shape.axes, &Axis::output);
  const int64_t taps = volume(shape.axes, &Axis::kernel);
  const std::vector<float> x = random_floats(shape.batch * inputs * shape.in_channels, 1);
  const std::vector<float> weights =
      random_floats(shape.out_channels * shape.in_channels / shape.groups * taps, 2);
  const std::vector<float> bias = random_floats(shape.out_channels, 3);
  std::vector<ExactSum> expected(shape.batch * outputs * shape.out_channels);
  const std::vector<float> residual = random_floats(std::ssize(expected), 4);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i].add(has_bias ? bias[i % bias.size()] : 0);
    expected[i].add(residual[i]);
  }
  const bool flipped = shape.is_transposed;
  const int64_t positions = flipped ? inputs : outputs;
  for (int64_t item = 0; item < shape.batch * positions * taps; ++item) {
    const int64_t image = item / taps / positions;
    const int64_t position = item / taps % positions;
    const int64_t element =
        element_at(shape.axes, flipped ? &Axis::input : &Axis::output,
                   flipped ? &Axis::output : &Axis::input, position, item % taps);
    if (element >= 0) {
      add_tap(shape, &x[(image * inputs + (flipped ? position : element)) * shape.in_channels],
              &weights[item % taps],
              &expected[(image * outputs + (flipped ? element : position)) * shape.out_channels]);
    }
  }
  const Stage add{.operation = Operation::kAdd, .operand = {residual.data(), shape.out_channels}};
  expect_sums(expected, [&](ThreadPool& pool, float* y) {
    Convolution(pool, shape, weights.data())
        .run(pool, shape, x.data(), has_bias ? bias.data() : nullptr, {&add, 1}, y);
  });
}

TEST(Conv, MatchesItsTwinOnCommonLayers) {
  const Axis same{14, 3, 1, 1, 1, 1};
  const Axis halving{33, 3, 2, 1, 0, 1};
  const Axis small{3, 3, 1, 1, 1, 1};
  check_conv({2, 12, 14, 2, {{{}, {13}, {13}}}}, true);
  check_conv({1, 3, 8, 1, {{{}, halving, halving}}}, false);
  check_conv({1, 130, 70, 1, {{{}, small, small}}}, true);
  for (const int64_t channels : {1, 15, 16, 17, 40}) {
    check_conv({2, channels, channels, channels, {{{}, same, same}}}, true);
    check_conv({1, channels, channels, channels, {{{}, small, halving}}}, false);
  }
}

TEST(Conv, MatchesItsTwinDepthwiseAtEveryBorder) {
  for (const int64_t stride : {1, 2}) {
    for (int64_t size = 3; size < 14; ++size) {
      const Axis height{5, 3, 3 - stride, 1 + size % 2, 2, 1};
      const Axis width{size, 3, stride, 1, size % 4, size % 3};
      check_conv({2, 32, 32, 32, {{{}, height, width}}}, size % 2 == 0);
    }
  }
}

TEST(Conv, MatchesItsTwinByWinogradsMethod) {
  check_conv({1, 32, 48, 1, {{{}, {9, 3, 1, 1, 1, 1}, {10, 3, 1, 1, 1, 1}}}}, true);
  check_conv({2, 32, 32, 1, {{{}, {19, 3}, {18, 3, 1, 1, 3, 0}}}}, false);
}

TEST(Conv, KeepsAnInfinityInfinite) {
  const Axis side{12, 3, 1, 1, 0, 0, 10};
  const ConvShape shape{1, 32, 32, 1, {{{}, side, side}}};
  const std::vector<float> weights(32 * 32 * 9, 1);
  std::vector<float> x(12 * 12 * 32, 1);
  x[13 * 32] = INFINITY;
  ThreadPool pool(1);
  on_every_target([&] {
    std::vector<float> y(10 * 10 * 32);
    Convolution(pool, shape, weights.data()).run(pool, shape, x.data(), nullptr, {}, y.data());
    EXPECT_EQ(y[32], INFINITY);
    EXPECT_EQ(y[64], 32 * 9);
  });
}

TEST(Conv, MatchesItsTwinOnRandomShapes) {
  std::mt19937 engine(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(engine() % most); };
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const int64_t groups = up_to(3);
    ConvShape shape{up_to(2), groups * up_to(2), groups * up_to(3), groups, {}, round % 4 == 0};
    const int rank = 1 + round % 3;
    for (int i = 3 - rank; i < 3; ++i) {
      shape.axes[i] = {
          up_to(36 / (rank * rank)), up_to(4), up_to(3), up_to(3), up_to(4) - 1, up_to(4) - 1};
    }
    check_conv(shape, round % 5 != 0);
  }
}

TEST(Pool, CountsPaddingOnlyWhenAsked) {
  const float x[] = {-2, -4, NAN};
  ThreadPool pool(1);
  on_every_target([&] {
    const auto pooled = [&](Blend blend) {
      std::vector<float> y(3);
      slide(pool, {1, 1, {{{}, {}, {3, 2, 1, 1, 1, 0, 3}}}, blend}, x, {}, y.data());
      EXPECT_TRUE(std::isnan(y[2]));
      return std::pair(y[0], y[1]);
    };
    EXPECT_EQ(pooled(Blend::kLargest), std::pair(-2.0F, -2.0F));
    EXPECT_EQ(pooled(Blend::kMean), std::pair(-2.0F, -3.0F));
    EXPECT_EQ(pooled(Blend::kMeanWithPadding), std::pair(-1.0F, -3.0F));
  });
}

}  // namespace
}  // namespace aneroid::kernels
