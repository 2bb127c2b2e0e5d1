#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/torch/size_formula.h"

namespace aneroid::torch {

/// What tracing took to hold of the inputs' sizes, as when a module branches on `n % 2`. The graph
/// may be wrong for sizes that break it, and PyTorch refuses those.
struct SizeCondition {
  /// As Python, with each input under its name: "x.size(0) % 2 == 0".
  std::string text;
  /// The left side less the right.
  SizeFormula difference;
  /// Such as "==" or "<".
  std::string comparison;

  /// False only if it is known not to hold where each symbol's range is one size.
  bool allows(const SizeRanges& symbols) const;
};

/// Gives the formula of an axis of the input of this name, if there is one.
using SizeFinder = std::function<std::optional<SizeFormula>(const std::string&, int64_t axis)>;

/// Reads a line of torch.export's `guards_code`; nothing unless it compares arithmetic on sizes.
std::optional<SizeCondition> read_size_condition(std::string_view code,
                                                 const SizeFinder& find_size);

}  // namespace aneroid::torch
