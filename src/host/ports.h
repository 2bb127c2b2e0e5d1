#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"

namespace aneroid {

/// A value of a Core ML function.
struct InnerValue {
  const Function* function = nullptr;
  ValueId id{};
  /// For an input, its description, if it has one.
  const Feature* feature = nullptr;
};

/// Where a method's inputs go and its outputs come from, in the order of Runner's.
struct MethodPorts {
  struct Input {
    std::vector<InnerValue> readers;
    /// Whether anything but a Core ML function reads it.
    bool has_other_reader = false;
  };

  struct Output {
    std::optional<InnerValue> maker;
    /// Else the portable kernel that writes it, if one does.
    std::string kernel;
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// Whether one call of one function is all that it does.
  bool is_one_call = true;
};

/// Of the method or function called `name`. Points into `model`. A pipeline's lists are empty.
MethodPorts ports_of(const Model& model, const std::string& name);

}  // namespace aneroid
