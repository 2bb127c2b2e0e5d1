#pragma once

#include <gmock/gmock.h>

#include <random>

#include "ir/tensor.h"

namespace aneroid::compress {

inline Tensor normal(Shape shape, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> draw;
  std::vector<double> values(element_count(shape));
  std::ranges::generate(values, [&] { return draw(random); });
  return Tensor::from_reals(DType::F32, std::move(shape), values);
}

inline testing::Matcher<std::vector<double>> near(const std::vector<double>& values, double gap) {
  return testing::Pointwise(testing::DoubleNear(gap), values);
}

}  // namespace aneroid::compress
