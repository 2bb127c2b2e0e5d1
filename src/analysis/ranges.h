#pragma once

#include <map>
#include <string>

namespace aneroid {

/// The largest finite magnitude that each value of a function took in fp32, by name.
using ObservedRanges = std::map<std::string, double, std::less<>>;
/// The same by the name of each function's site.
using ModelRanges = std::map<std::string, ObservedRanges>;

/// 0 for a value that was not seen.
inline double peak_in(const ObservedRanges& ranges, std::string_view name) {
  const auto found = ranges.find(name);
  return found != ranges.end() ? found->second : 0;
}

}  // namespace aneroid
