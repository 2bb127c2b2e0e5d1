#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/host.h"
#include "ir/program.h"
#include "support/input_files.h"

namespace aneroid {

namespace torch {
struct ExportedProgram;
}

/// Everything in a model file: Core ML programs and, for a .pte, the methods that call them.
/// Copies share their weights.
struct Model {
  /// As the user gave it, for messages.
  std::string path;
  /// What it was read from: "pte", "mlpackage", "mlmodelc", "mlmodel", "mil", "pt2" or "aimodel".
  std::string format;
  /// Exactly one, unless there is a host.
  std::vector<Program> programs;
  std::optional<Host> host;
  /// For a .pt2, the PyTorch program.
  std::shared_ptr<const torch::ExportedProgram> source;
  /// What it was read from, and still reads its weights from.
  InputFiles files;

  /// Whether it is a Core AI model. Only Apple's runtime can look inside one, so its program is
  /// empty.
  bool is_core_ai() const { return format == "aimodel"; }

  /// Why some weights cannot be read and how to get them; empty if all can.
  std::string missing_weights() const;
};

/// Where a function lies in a model. Good until a program, stage or function is added.
struct FunctionSite {
  /// The index in Model::programs.
  int program = 0;
  /// The way down through pipelines.
  std::vector<int> stages;
  int function = 0;
  /// What reports call it: its own name, after whatever is needed to make that unique.
  std::string name;
};

/// Every function of every program, in order.
std::vector<FunctionSite> function_sites(const Model& model);

const Program& program_at(const Model& model, const FunctionSite& site);
const Function& function_at(const Model& model, const FunctionSite& site);
/// The function for rewriting, which marks its payload as changed.
Function& edit_function(Model& model, const FunctionSite& site);

/// An instruction that calls a Core ML function.
struct CallSite {
  int method = 0;
  int instruction = 0;
};

/// Every call of the function at `site`; none if the model has no host.
std::vector<CallSite> call_sites(const Model& model, const FunctionSite& site);

}  // namespace aneroid
