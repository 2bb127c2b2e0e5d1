#pragma once

#include <functional>
#include <string_view>

#include "support/interruption.h"

namespace aneroid {

/// Tells whoever waits for a long task what it is doing now. By default it tells nobody.
struct Progress {
  std::function<void(std::string_view)> listener;

  void operator()(std::string_view activity) const {
    Interruptible::poll();
    if (listener) {
      listener(activity);
    }
  }
};

}  // namespace aneroid
