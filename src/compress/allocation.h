#pragma once

#include <vector>

#include "compress/grid.h"

namespace aneroid::compress {

/// A form for a weight, with what it costs.
struct Option {
  Form form;
  double bytes = 0;
  double damage = 0;
};

/// One of each weight's options, so that they take at most `bytes` and do little damage. If none
/// fit, the smallest.
std::vector<Option> allocate(std::vector<std::vector<Option>> options, double bytes);

}  // namespace aneroid::compress
