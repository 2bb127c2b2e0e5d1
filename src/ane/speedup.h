#pragma once

#include <string>

namespace aneroid {

/// Rewrites of one function that were made for speed, and the forecast that they were judged by.
struct Speedup {
  /// As clauses.
  std::string done;
  double before_ms = 0;
  double after_ms = 0;
};

}  // namespace aneroid
