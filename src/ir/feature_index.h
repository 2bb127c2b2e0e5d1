#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/signature.h"

namespace aneroid {

/// Finds features by name, for callers that look up many. Holds pointers into the list.
class FeatureIndex {
 public:
  FeatureIndex() = default;
  explicit FeatureIndex(const std::vector<Feature>& features) {
    for (const Feature& feature : features) {
      by_name_.emplace(feature.name, &feature);
    }
  }

  /// Null if there is none.
  const Feature* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  std::unordered_map<std::string_view, const Feature*> by_name_;
};

}  // namespace aneroid
