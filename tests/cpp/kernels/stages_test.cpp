#include "runtime/kernels/stages.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "kernels/harness.h"
#include "runtime/kernels/attention.h"
#include "runtime/kernels/rows.h"
#include "support/small_floats.h"

namespace aneroid::kernels {
namespace {

using enum Operation;

constexpr int64_t kLengths[] = {1, 3, 4, 5, 15, 16, 17, 33, 1023, 1024, 1025};

/// Both signs of magnitudes from 1e-30 to 1e30, densely about 1, and the special values.
std::vector<float> sweep() {
  std::vector<float> values = {0, INFINITY, -INFINITY, NAN};
  for (int i = -2000; i <= 2000; ++i) {
    const auto magnitude =
        static_cast<float>(std::pow(10.0, 30 * std::pow(i / 2000.0, 5) + i / 1e3));
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return values;
}

/// Requires `ulps` of fp32, or an error that no normal number could show.
void check_function(const Stage& stage, double (*exact)(double), double ulps) {
  const std::vector<float> x = sweep();
  on_every_target([&] {
    std::vector<float> y(x.size());
    apply({&stage, 1}, {0, 1, 0, std::ssize(x)}, {x.data()}, y.data(), 0);
    for (size_t i = 0; i < x.size(); ++i) {
      const auto wanted = static_cast<float>(exact(x[i]));
      ASSERT_TRUE(y[i] == wanted || (std::isnan(y[i]) && std::isnan(wanted)) ||
                  std::abs(y[i] - wanted) <= ulps * 0x1p-23 * std::abs(wanted) + 1e-35)
          << "operation " << static_cast<int>(stage.operation) << " of " << x[i] << " is " << y[i]
          << ", not " << wanted;
    }
  });
}

TEST(Stages, MatchTheMathLibrary) {
  check_function({kExp}, [](double x) { return std::exp(x); }, 2);
  check_function({kSigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }, 3);
  check_function({kSwish, 1}, [](double x) { return x * (1 / (1 + std::exp(-x))); }, 4);
  check_function({kTanh}, [](double x) { return std::tanh(x); }, 4);
  check_function({kErf}, [](double x) { return std::erf(x); }, 4);
  // Far down its tail, the rounding of x^2 is magnified by x^2.
  check_function({kGelu}, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 50);
  check_function({kRsqrt}, [](double x) { return 1 / std::sqrt(x); }, 1);
  check_function({kClamp, 0, 6}, [](double x) { return std::clamp(x, 0.0, 6.0); }, 0);
  check_function({.rounds = true}, [](double x) -> double { return round_to_half(x); }, 0);
}

TEST(Stages, ReadRepeatedOperandsAndWriteOnlyTheirBlock) {
  for (const int64_t width : kLengths) {
    const int64_t stride = width + 1;
    const std::vector<float> x = random_floats(3 * stride, 1);
    const std::vector<float> by_column = random_floats(stride, 2);
    const float by_row[] = {2, 3, 4};
    std::vector<float> expected(x.size(), kUntouched);
    for (int64_t i = stride; i < 3 * stride; ++i) {
      if (i % stride != 0) {
        expected[i] = round_to_half(by_column[i % stride] - x[i]) / by_row[i / stride];
      }
    }
    const Stage stages[] = {
        {.operation = kSubtractFrom, .rounds = true, .operand = {by_column.data()}},
        {.operation = kDivide, .operand = {by_row, 1, true}}};
    on_every_target([&] {
      std::vector<float> y(x.size(), kUntouched);
      apply(stages, {1, 3, 1, stride}, {x.data(), stride}, y.data(), stride);
      EXPECT_EQ(y, expected);
    });
  }
}

void check_row(const std::vector<float>& x) {
  const int64_t count = std::ssize(x);
  double sum = 0;
  double squares = 0;
  double exponentials = 0;
  for (const double value : x) {
    sum += value;
    squares += value * value;
    exponentials += std::exp(value);
  }
  const double mean = sum / static_cast<double>(count);
  const double deviation = std::sqrt(squares / static_cast<double>(count) - mean * mean + 0.5);
  EXPECT_NEAR(sum_of_row(x.data(), count), sum, 1e-6 * std::abs(sum));
  EXPECT_EQ(largest_of_row(x.data(), count), std::ranges::max(x));
  std::vector<float> shares(count);
  std::vector<float> scores(count);
  softmax_row(x.data(), count, shares.data());
  standardize_row(x.data(), count, 0.5, scores.data());
  for (int64_t i = 0; i < count; ++i) {
    ASSERT_NEAR(shares[i] * exponentials / std::exp(double{x[i]}), 1, 1e-6);
    ASSERT_NEAR(scores[i], (x[i] - mean) / deviation, 1e-5);
  }
}

TEST(Rows, MatchTheirTwinsFarFromZero) {
  for (const int64_t count : kLengths) {
    std::vector<float> x = random_floats(count, 1);
    std::ranges::transform(x, x.begin(), [](float value) { return value - 120; });
    on_every_target([&] { check_row(x); });
  }
}

TEST(Rows, KeepANaN) {
  for (const int64_t place : {0, 7, 20}) {
    std::vector<float> x = random_floats(21, 1);
    x[place] = NAN;
    on_every_target([&] {
      std::vector<float> y(21);
      softmax_row(x.data(), 21, y.data());
      EXPECT_TRUE(std::isnan(y[10]));
      EXPECT_TRUE(std::isnan(largest_of_row(x.data(), 21)));
    });
  }
}

void check_attention(int64_t targets, int64_t sources, int64_t size) {
  const std::vector<float> query = random_floats(targets * size, 1);
  const std::vector<float> key = random_floats(sources * size, 2);
  const std::vector<float> value = random_floats(sources * size, 3);
  const std::vector<float> mask = random_floats(targets * sources, 4);
  std::vector<ExactSum> expected(targets * size);
  for (int64_t t = 0; t < targets; ++t) {
    std::vector<double> shares(sources);
    double total = 0;
    for (int64_t s = 0; s < sources; ++s) {
      for (int64_t i = 0; i < size; ++i) {
        shares[s] += double{query[t * size + i]} * key[s * size + i];
      }
      total += shares[s] = std::exp(shares[s] / std::sqrt(size) + mask[t * sources + s]);
    }
    for (int64_t i = 0; i < sources * size; ++i) {
      expected[t * size + i % size].add(shares[i / size] / total * value[i]);
    }
  }
  expect_sums(expected, [&](ThreadPool& pool, float* y) {
    const Head head{query.data(), key.data(), value.data(), {mask.data(), sources}, y};
    attention(pool,
              {targets, sources, size, size, size, size, size, size, false,
               static_cast<float>(1 / std::sqrt(size))},
              {&head, 1});
  });
}

TEST(Attention, MatchesItsTwin) {
  for (const int64_t targets : {1, 6, 7, 47, 48, 49, 97}) {
    check_attention(targets, 17, 8);
  }
  check_attention(50, 130, 65);
  check_attention(2, 1, 1);
}

}  // namespace
}  // namespace aneroid::kernels
