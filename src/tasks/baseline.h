#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tasks/check.h"

namespace aneroid {

/// Findings that a project has accepted, so that only new ones fail its checks. An entry holds no
/// op names or indices, which change with every export.
class Baseline {
 public:
  /// Accepts every error and warning of `reports`.
  explicit Baseline(std::span<const CheckReport> reports);
  /// Reads what `write` wrote. Any Error names the file.
  explicit Baseline(const Path& path);

  void write(const Path& path) const;

  /// Marks each finding of `report` that is accepted and has not grown in severity or in ops.
  void apply(CheckReport& report) const;

 private:
  struct Entry {
    std::string device;
    std::string program;
    std::string rule;
    std::string effect;
    std::string severity;
    /// How many ops of each type have it.
    std::map<std::string, int> ops;
  };

  static Entry entry_of(const CheckReport& report, const Finding& finding);
  static bool covers(const Entry& accepted, const Entry& found);

  /// Those of the model whose name is the longest that ends this path.
  std::span<const Entry> entries_for(const std::string& model) const;

  /// For each model that it was made from, by as much of its path as tells it from the others.
  std::map<std::string, std::vector<Entry>> entries_;
};

}  // namespace aneroid
