#pragma once

#include <string>
#include <vector>

#include "compress/report.h"
#include "rules/repairing.h"
#include "tasks/check.h"
#include "verdict/repair_check.h"

namespace aneroid {

struct FixOptions {
  TargetNames target;
  /// For `method`. Any other method is checked on generated inputs, as this one is if there are
  /// none.
  Steps inputs;
  std::string method;
  /// "interface", "lossy" or both.
  std::vector<std::string> allow;
  /// The rules to repair; all if empty.
  std::vector<std::string> only;
  /// What lossy repairs requantise to, such as "int8". By default, a little more than it has.
  std::string weights;
  Tolerance tolerance;
  Progress progress;
  /// Where the caller will write a web page, if anywhere, so that it is judged with the output.
  Path html;
  /// In place of `weights`, the bits to spend on each requantised weight.
  std::optional<double> bits;
};

struct FixReport {
  std::string output;
  std::vector<RepairAttempt> repairs;
  std::vector<RepairCheck> runs;
  Tolerance tolerance;
  CheckReport before;
  /// Of what was written, or would have been.
  CheckReport after;
  /// The portable kernels that the app must now link.
  std::vector<std::string> new_kernels;
  /// How to call the model, if that has changed.
  std::vector<std::string> new_interface;
  std::optional<CompressionReport> compression;

  /// False if the repaired model failed its check, in which case nothing was written.
  bool is_written() const;
  /// Not judged if nothing was run.
  Verdict verdict() const;
};

/// Repairs what `check` finds, writes the result beside `output`, reads it back and runs it next to
/// the original. Only if they agree does it become `output`.
FixReport fix(const Model& model, const Path& output, const FixOptions& options = {});

}  // namespace aneroid
