#include <numeric>

#include "compress/allocation.h"
#include "compress/covariance.h"
#include "compress/feedback.h"
#include "compress/rotation.h"
#include "compress/samples.h"

namespace aneroid::compress {
namespace {

/// The least error of sorted `values` from `first` on in `clusters` runs, by trying every cut.
double least_error(const std::vector<double>& values, size_t first, int clusters) {
  double best = INFINITY;
  for (size_t end = clusters == 1 ? values.size() : first + 1; end <= values.size(); ++end) {
    const std::span run(values.begin() + first, end - first);
    const double mean = std::accumulate(run.begin(), run.end(), 0.0) / std::ssize(run);
    double error = end == values.size() ? 0 : least_error(values, end, clusters - 1);
    std::ranges::for_each(run, [&](double value) { error += (value - mean) * (value - mean); });
    best = std::min(best, error);
  }
  return best;
}

TEST(Clustering, ReachesWhatTryingEveryCutDoes) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::vector<double> values = normal({14}, seed).to_reals();
    std::ranges::sort(values);
    Histogram histogram(5, 1 << 16);
    std::ranges::for_each(values,
                          [&](double value) { histogram.add(static_cast<float>(value), 1); });
    const Clustering clustering(histogram, 16);
    for (const int entries : {1, 2, 4, 5}) {
      EXPECT_NEAR(clustering.error(entries), least_error(values, 0, entries), 1e-5);
    }
    values.resize(16, values.back());
    const std::vector<float> palette = clustering.palette(16);
    EXPECT_THAT(std::vector<double>(palette.begin(), palette.end()), near(values, 1e-3));
  }
}

TEST(Levels, FindsTheNearest) {
  const Levels levels({-90, -0.02F, -0.01F, 0, 0.01F, 3});
  for (const double scale : {0.01, 100.0}) {
    for (const double value : normal({200}, 1).to_reals()) {
      const auto gap = [&](float level) { return std::abs(level - value * scale); };
      EXPECT_EQ(levels.values()[levels.nearest(static_cast<float>(value * scale))],
                std::ranges::min(levels.values(), {}, gap));
    }
  }
  EXPECT_LT(levels.nearest(NAN), 6);
}

Tensor covariance_of(ThreadPool& pool, const Tensor& rows) {
  Covariance covariance(rows.shape()[1]);
  covariance.add_rows(pool, rows);
  Spill to_files(0);
  covariance.finish(pool, to_files);
  return covariance.dense();
}

/// a bᵀ.
std::vector<double> product(const std::vector<double>& a, const std::vector<double>& b, size_t k) {
  std::vector<double> result;
  for (size_t i = 0; i < a.size(); i += k) {
    for (size_t j = 0; j < b.size(); j += k) {
      result.push_back(std::inner_product(&a[i], &a[i] + k, &b[j], 0.0));
    }
  }
  return result;
}

double squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

TEST(Covariance, IsTheMeanProductAcrossBandsAndBatches) {
  constexpr int64_t kRows = 300;
  constexpr int64_t kColumns = 400;
  ThreadPool pool(2);
  const Tensor rows = normal({kRows, kColumns}, 1);
  const std::vector<double> x = rows.to_reals();
  const std::vector<double> found = covariance_of(pool, rows).to_reals();
  for (int64_t at = 0; at < kColumns * kColumns; at += 97) {
    double sum = 0;
    for (int64_t row = 0; row < kRows; ++row) {
      sum += x[row * kColumns + at / kColumns] * x[row * kColumns + at % kColumns];
    }
    ASSERT_NEAR(found[at], sum / kRows, 1e-5);
  }
}

TEST(Covariance, TakesAConvolutionsPatchesWithTheirPadding) {
  ThreadPool pool(1);
  Covariance covariance(2);
  // The patches of [1, 2, 3] are (0, 1) and (2, 3).
  covariance.add_patches(pool, Tensor::from_reals(DType::F32, {1, 1, 3}, {1, 2, 3}),
                         {{.input = 3, .kernel = 2, .stride = 2, .pad_before = 1, .output = 2}});
  Spill spill;
  covariance.finish(pool, spill);
  EXPECT_THAT(covariance.dense().to_reals(), near({2, 3, 3, 5}, 1e-6));
}

TEST(Feedback, LeavesTheErrorThatItReportsAndLessThanRoundingAlone) {
  constexpr int64_t kRows = 131;
  constexpr int64_t kColumns = 101;
  constexpr int64_t kSamples = 160;
  // Each input follows the one before it, as the features of real data do.
  std::vector<double> x = normal({kSamples, kColumns}, 1).to_reals();
  for (size_t i = 1; i < x.size(); ++i) {
    x[i] += 0.95 * x[i - 1];
  }
  const Tensor weight = normal({kRows, kColumns}, 2);
  const std::vector<float> ones(kRows, 1);
  ThreadPool pool(2);
  const auto measured = [&](const Feedback& feedback) {
    const Grid grid =
        GridFitter(pool, weight, {ones, feedback.column_costs()}).fit({{DType::U3}, true});
    const Feedback::Rounded rounded = feedback.round(pool, weight, grid, DType::U3, ones);
    std::vector<double> errors = weight.to_reals();
    const std::vector<int64_t> codes = rounded.codes.to_ints();
    for (size_t i = 0; i < errors.size(); ++i) {
      errors[i] -= grid.levels[0].values()[codes[i]] * grid.scales[i / kColumns];
    }
    EXPECT_GE(std::ranges::min(grid.scales), 1);
    return std::pair(squares(product(errors, x, kColumns)) / kSamples, rounded.damage);
  };
  const auto [with, reported] = measured(
      Feedback(pool, covariance_of(pool, Tensor::from_reals(DType::F32, {kSamples, kColumns}, x))));
  EXPECT_NEAR(with / reported, 1, 0.01);
  EXPECT_LT(with, measured(Feedback(kColumns)).first / 5);
}

TEST(Rotation, KeepsWhatAnyWeightCosts) {
  constexpr int64_t kColumns = 48;
  std::vector<float> energy(kColumns);
  std::iota(energy.begin(), energy.end(), 0.0F);
  const Rotation rotation(energy, std::vector<float>(kColumns, 1));
  ThreadPool pool(1);
  const Tensor weight = normal({5, kColumns}, 1);
  const Tensor covariance = covariance_of(pool, normal({60, kColumns}, 2));
  const auto costs = [](const Tensor& w, const Tensor& h) {
    return product(product(w.to_reals(), h.to_reals(), kColumns), w.to_reals(), kColumns);
  };
  EXPECT_THAT(costs(rotation.of_weight(weight), rotation.of_covariance(pool, covariance)),
              near(costs(weight, covariance), 1e-3));
}

TEST(Allocation, MakesRoomForALargeStepThatIsWorthIt) {
  const std::vector<Option> small = {{{}, 1, 3}, {{}, 2, 0}};
  const std::vector<Option> large = {{{}, 10, 20}, {{}, 20, 0}};
  const auto sizes = [&](double bytes) {
    const std::vector<Option> chosen = allocate({small, large}, bytes);
    return std::pair(chosen[0].bytes, chosen[1].bytes);
  };
  EXPECT_EQ(sizes(5), std::pair(1.0, 10.0));
  EXPECT_EQ(sizes(20), std::pair(2.0, 10.0));
  EXPECT_EQ(sizes(21), std::pair(1.0, 20.0));
  EXPECT_EQ(sizes(22), std::pair(2.0, 20.0));
}

}  // namespace
}  // namespace aneroid::compress
