#pragma once

#include <string>

#include "ir/model.h"

namespace aneroid {

/// The oldest software that loads a model.
struct Requirements {
  /// As a release of iOS.
  int os = 0;
  /// Such as "1.2"; empty unless the model is a .pte.
  std::string executorch;
  /// Whether the app must give the methods the same arenas.
  bool shares_arenas = false;
};

Requirements requirements_of(const Model& model);

}  // namespace aneroid
