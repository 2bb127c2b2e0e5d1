#include "verdict/padding.h"

#include <algorithm>

#include "host/samples.h"

namespace aneroid {

Padding::Padding(const Model& model, const RunOptions& options, const Steps& steps) {
  const Runner runner(model, {.method = options.method, .stand_in = options.stand_in});
  const std::vector<size_t> places = padding_masks(model, options.method, runner.inputs());
  if (places.size() == 1) {
    for (const StepData& step : steps) {
      masks_.push_back(runner.bind(step).at(places[0]).value_or(Tensor()));
    }
  }
}

void Padding::drop(int step, const Shape& shape, std::vector<double>& values) const {
  if (masks_.empty() || shape.empty() ||
      masks_[step].shape() != Shape(shape.begin(), shape.end() - 1)) {
    return;
  }
  const std::vector<int64_t> mask = masks_[step].to_ints();
  std::vector<double> kept;
  for (int64_t row = 0; row < std::ssize(mask); ++row) {
    std::copy_n(values.begin() + row * shape.back(), mask[row] != 0 ? shape.back() : 0,
                std::back_inserter(kept));
  }
  values = kept.empty() ? values : kept;
}

}  // namespace aneroid
