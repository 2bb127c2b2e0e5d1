#pragma once

#include "runtime/kernels/matmul.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {

/// A matrix as the kernels read it, with what keeps its memory alive.
struct HeldWeights {
  kernels::Weights weights;
  Bytes data;
  Tensor scales;
  Tensor offsets;
};

/// A tensor [n, ...] of floats as a matrix of n rows, in place if it is fp16 or fp32.
HeldWeights dense_weights(const Tensor& tensor);

/// The same for a constant parameter, which stays quantised if the kernels can read it so.
/// Nothing if the parameter is not a constant.
std::optional<HeldWeights> constant_weights(const Site& site, std::string_view parameter);

}  // namespace aneroid::twins
