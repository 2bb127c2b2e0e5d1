#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/torch/exported.h"

namespace aneroid::lower {

/// The names and bounds of a program's sizes that vary.
class SizeNames {
 public:
  explicit SizeNames(const torch::ExportedProgram& program);

  SizeRange range_of(const std::string& symbol) { return ranges_[symbol]; }
  /// By axis. Empty if the shape is static.
  std::vector<NamedSize> of(const torch::ValueInfo& value);

 private:
  SizeRange bounds(const torch::SizeFormula& formula) const;

  torch::SizeRanges ranges_;
  /// By name, since bounding a formula takes a search.
  std::map<std::string, SizeRange> known_;
};

}  // namespace aneroid::lower
