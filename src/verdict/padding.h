#pragma once

#include <vector>

#include "host/runner.h"

namespace aneroid {

/// Which rows of a model's outputs stand for padding, by the one mask among its inputs.
class Padding {
 public:
  Padding() = default;
  Padding(const Model& model, const RunOptions& options, const Steps& steps);

  /// `values` without those rows, if their shape is the mask's with one more axis.
  Tensor dropped_from(int step, const Tensor& values) const;

 private:
  /// For each step; none if the model has no mask, or several.
  std::vector<Tensor> masks_;
};

}  // namespace aneroid
