#include "verdict/padding.h"

#include <algorithm>

#include "host/samples.h"

namespace aneroid {

Padding::Padding(const Model& model, const RunOptions& options, const Steps& steps) {
  if (model.is_core_ai()) {
    return;
  }
  const Runner runner(model, {.method = options.method, .stand_in = options.stand_in});
  const std::vector<size_t> places = padding_masks(model, options.method, runner.inputs());
  if (places.size() == 1) {
    for (const StepData& step : steps) {
      masks_.push_back(runner.bind(step).at(places[0]).value_or(Tensor()));
    }
  }
}

Tensor Padding::dropped_from(int step, const Tensor& values) const {
  const Shape& shape = values.shape();
  if (masks_.empty() || shape.empty() ||
      masks_[step].shape() != Shape(shape.begin(), shape.end() - 1)) {
    return values;
  }
  const std::vector<int64_t> mask = masks_[step].to_ints();
  const int64_t count = std::ssize(mask) - std::ranges::count(mask, 0);
  if (count == 0 || count == std::ssize(mask)) {
    return values;
  }
  const Tensor all = values.as(DType::F32);
  Tensor kept = Tensor::allocate(DType::F32, {count, shape.back()});
  auto* next = kept.mutable_data<float>();
  for (int64_t row = 0; row < std::ssize(mask); ++row) {
    next = std::copy_n(all.data<float>() + row * shape.back(), mask[row] != 0 ? shape.back() : 0,
                       next);
  }
  return kept;
}

}  // namespace aneroid
