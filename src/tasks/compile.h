#pragma once

#include <string>
#include <vector>

#include "ane/speedup.h"
#include "compiler/options.h"
#include "compress/report.h"
#include "rules/repairing.h"
#include "tasks/check.h"

namespace aneroid {

/// Opens "model.pt2", or "prefill=model.pt2" to name the method. Of several that are not named,
/// each takes the name of its file.
std::vector<Source> open_sources(const std::vector<std::string>& arguments);

/// Gives each source the steps that it can take, judged by their shapes and dtypes. Throws an Error
/// for a step that suits none.
void distribute_inputs(std::vector<Source>& sources, const Steps& steps);

struct CompileReport {
  std::string output;
  Tolerance tolerance;
  std::vector<CompiledMethod> methods;
  std::vector<RepairAttempt> repairs;
  std::vector<Speedup> speedups;
  std::vector<std::string> interface;
  /// The portable kernels that an app must link.
  std::vector<std::string> kernels;
  /// Of what was written, or would have been.
  CheckReport check;
  bool is_half = true;
  std::optional<CompressionReport> compression;
  /// The forecast for a call of each source that is an alternative, by its method's name.
  std::map<std::string, double> alternative_ms;

  /// False if the model disagreed with its source, in which case nothing was written.
  bool is_written() const;
  Verdict verdict() const;
};

/// Throws the Error that `compile` would for these arguments, whatever the sources.
void require_compilable(const Path& output, const CompileOptions& options);

/// Writes a .pte or, by the extension of `output`, a .mlpackage.
CompileReport compile(const std::vector<Source>& sources, const Path& output,
                      const CompileOptions& options = {});

/// What `compile` would write as a .pte for a model opened from a .pt2, given no inputs.
Model compile_unchecked(const Model& source, const TargetNames& target);

}  // namespace aneroid
