#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/model.h"

namespace aneroid {

/// An input, output or state.
struct PortSummary {
  std::string name;
  /// Such as "fp16[1, ?, 64]".
  std::string type;
  /// The shapes that a flexible one takes; else empty.
  std::string shapes;
  /// What an app passes, if that is no array: "RGB image", say.
  std::string kind;
  std::string description;
};

struct FunctionSummary {
  std::string name;
  std::string opset;
  std::vector<PortSummary> inputs;
  std::vector<PortSummary> outputs;
  std::vector<PortSummary> states;
  /// Without constants.
  int ops = 0;
  /// A classifier's.
  std::vector<std::string> labels;
};

struct MethodSummary {
  std::string name;
  std::vector<PortSummary> inputs;
  std::vector<PortSummary> outputs;
  /// How often it calls each backend and each portable kernel.
  std::map<std::string, int> delegates;
  std::map<std::string, int> kernels;
  int64_t planned_bytes = 0;
};

/// The result of `inspect`.
struct InspectReport {
  std::string path;
  std::string format;
  /// Core ML's name for the kind of each model in the file.
  std::vector<std::string> kinds;
  std::vector<MethodSummary> methods;
  std::vector<FunctionSummary> functions;
  /// As the file has them, over all functions and nested blocks.
  std::map<std::string, int> op_counts;
  int64_t constant_bytes = 0;
  std::string missing_weights;
  /// The author, licence and so on, and the model's own entries.
  std::map<std::string, std::string> metadata;
};

InspectReport inspect(const Model& model);

/// The MIL text of each ML Program in the model.
std::string mil_listing(const Model& model);

}  // namespace aneroid
