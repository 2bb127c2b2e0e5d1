#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/diagnose.h"
#include "tasks/plan.h"
#include "tasks/requirements.h"

namespace aneroid {

struct CheckOptions {
  TargetNames target;
  /// Ids of rules not to run.
  std::vector<std::string> silenced;
  /// The least severity that fails the check.
  Severity fail_on = Severity::Error;
  /// The longest that a call may be forecast to take.
  std::optional<double> budget_ms;
  /// What Core ML decided on a device, to set beside the forecast.
  std::vector<RecordedPlan> plans;
  /// Whether to find out which findings `fix` would clear, which takes most of the time.
  bool tries_repairs = true;
};

struct OpReport {
  int index = 0;
  std::string type;
  /// The name and type of its first result.
  std::string output;
  std::string output_type;
  std::optional<SourceLine> source;
  /// As `modules_of` gives it; may be empty.
  std::string module;
  /// The indices of the ops whose results it reads, without constants.
  std::vector<int> inputs;
  /// Its pointers to ops are null.
  OpForecast forecast;
  std::optional<RecordedOp> recorded;

  /// Whether a recorded plan has it on another unit, or disagrees about its support.
  bool differs_from_plan() const;
};

/// The forecast for one function.
struct ProgramReport {
  std::string name;
  Target target;
  std::vector<OpReport> ops;
  /// Without its ops, which are above.
  Forecast forecast;
  /// Where its recorded plan comes from, such as "m4, macos27, cpu_and_ne", if it has one.
  std::optional<std::string> recorded_on;

  int ops_on(Unit unit) const;
};

/// The forecast time of one call by an app.
struct CallTime {
  /// The method or function, or "pipeline".
  std::string name;
  double ms = 0;
  double ms_low = 0;
  double ms_high = 0;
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
  bool has_weights = true;
  Requirements needs;
  CallTime slowest_call;

  Severity fail_on = Severity::Error;
  std::optional<double> budget_ms;
  bool has_baseline = false;

  /// False for Core AI, whose planner is not known.
  bool has_forecast() const { return format != "aimodel"; }
  /// How many findings have this severity.
  int count(Severity severity) const;
  /// Whether any finding that is not accepted is this severe, or more.
  bool reaches(Severity severity) const;
  bool is_over_budget() const { return budget_ms && slowest_call.ms > *budget_ms; }
  /// With nothing to look at, a model does not pass a check that asks for more than the default.
  bool passes() const;
};

/// Forecasts where and how fast the model runs, and what will go wrong. Reads no bulk weights.
CheckReport check(const Model& model, const CheckOptions& options = {});

}  // namespace aneroid
