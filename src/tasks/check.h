#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/diagnose.h"

namespace aneroid {

/// A target as a user names it. An empty field takes its default.
struct TargetNames {
  std::string device;
  std::string os;
  std::string units;
};

/// Throws an Error with a suggestion for a name that is not known.
DiagnoseOptions options_for(const TargetNames& target);

struct CheckOptions {
  TargetNames target;
  /// Ids of rules not to run.
  std::vector<std::string> silenced;
};

struct OpReport {
  int index = 0;
  std::string type;
  /// The name and type of its first result.
  std::string output;
  std::string output_type;
  std::optional<SourceLine> source;
  /// Its pointers to ops are null.
  OpForecast forecast;
};

/// The forecast for one function.
struct ProgramReport {
  std::string name;
  Target target;
  std::vector<OpReport> ops;
  /// Without its ops, which are above.
  Forecast forecast;
};

/// The result of `check`, behind every output format. It does not refer to the model.
struct CheckReport {
  std::string path;
  std::string format;
  const Chip* chip = nullptr;
  std::vector<Finding> findings;
  std::vector<ProgramReport> programs;
  std::vector<MethodForecast> methods;
  /// What could not be looked at, as sentences.
  std::vector<std::string> unchecked;

  /// How many findings have this severity.
  int count(Severity severity) const;
  /// Whether any finding is this severe, or more.
  bool reaches(Severity severity) const;
};

/// Forecasts where and how fast the model runs, and what will go wrong. Reads no bulk weights.
CheckReport check(const Model& model, const CheckOptions& options = {});

}  // namespace aneroid
