#pragma once

#include <string>
#include <vector>

#include "compiler/app_interface.h"

namespace aneroid::cli {

/// The options of `compile` that say how an app meets the model, as they were typed.
struct InterfaceArguments {
  std::vector<std::string> names;
  std::vector<std::string> images;
  std::string labels;
  std::string boundary;
  std::vector<std::string> descriptions;
  std::vector<std::string> metadata;

  /// Throws an Error for one that makes no sense, or a file of labels that cannot be read.
  AppInterface parsed() const;
};

}  // namespace aneroid::cli
