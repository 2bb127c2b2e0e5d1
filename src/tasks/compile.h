#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/executorch/payload.h"
#include "formats/torch/exported.h"
#include "repairs/treatment.h"
#include "tasks/agreement.h"
#include "tasks/progress.h"

namespace aneroid {

/// A PyTorch program that is to become one method.
struct Source {
  std::string method = "forward";
  /// What messages call it.
  std::string path;
  std::shared_ptr<const torch::ExportedProgram> program;
  /// Examples to choose precision by, and to check the result on. There may be none.
  Steps inputs;
};

/// Opens "model.pt2", or "prefill=model.pt2" to name the method. Of several that are not named,
/// each takes the name of its file.
std::vector<Source> open_sources(const std::vector<std::string>& arguments);

/// Gives each source the steps that it can take, judged by their shapes and dtypes. Throws an Error
/// for a step that suits none.
void distribute_inputs(std::vector<Source>& sources, const Steps& steps);

struct CompileOptions {
  /// Its OS is the oldest that the model is to run on; by default iOS 18.
  TargetNames target;
  /// "fp16" or "fp32".
  std::string precision = "fp16";
  /// As `weight_scheme_named` takes it; empty leaves weights as they are.
  std::string weights;
  /// By the name of a flexible input, the only shapes that it will be given.
  std::map<std::string, std::vector<Shape>> enumerated_shapes;
  double tolerance = kDefaultTolerance;
  Progress progress;
};

struct CompileReport {
  struct MethodReport {
    std::string name;
    /// Against the source program, with its weights as they are stored; empty if it had no inputs.
    Agreements outputs;
    /// The error that quantising alone makes, if it was measured.
    std::optional<double> quantization_error;
    int quantized_weights = 0;
    /// The ops kept in fp32, by name, with their lines.
    std::vector<std::pair<std::string, std::optional<SourceLine>>> wide_ops;
  };

  std::string output;
  double tolerance = 0;
  std::vector<MethodReport> methods;
  std::vector<Treatment> treatments;
  std::vector<std::string> interface;
  /// The portable kernels that an app must link.
  std::vector<std::string> kernels;
  /// Of what was written, or would have been.
  CheckReport check;

  /// False if the model disagreed with its source, in which case nothing was written.
  bool is_written() const;
};

/// Writes a .pte or, by the extension of `output`, a .mlpackage.
CompileReport compile(const std::vector<Source>& sources, const Path& output,
                      const CompileOptions& options = {});

/// What `compile` would write as a .pte for a model opened from a .pt2, given no inputs.
Model compile_unchecked(const Model& source, const TargetNames& target);

/// What a partitioner hands to ExecuTorch: one payload for Core ML's delegate, with a function for
/// each source that takes all of its inputs, gives all of its outputs, and needs nothing of the
/// host.
executorch::WrittenPayload compile_payload(const std::vector<Source>& sources,
                                           const CompileOptions& options);

/// Why `program` cannot be compiled; empty if it can.
std::string compile_obstacle(const torch::ExportedProgram& program, const CompileOptions& options);

}  // namespace aneroid
