#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace aneroid {

/// What is equal for equal tensors alone. It reads a weight without holding all of it.
std::string content_key(const Tensor& tensor);

/// What is equal for tensors of one size that start with the same values, whatever their dtypes.
std::string opening_key(const Tensor& tensor);

/// Numbers tensors so that equal ones get one number. It reads one whole only if another starts
/// as it does.
class DistinctTensors {
 public:
  /// Numbers run from 0, in the order in which tensors are first met.
  int number_of(const Tensor& tensor);

 private:
  struct Entry {
    Tensor tensor;
    int number = 0;
    std::string key;
  };

  std::map<std::string, std::vector<Entry>> by_opening_;
  int count_ = 0;
};

}  // namespace aneroid
