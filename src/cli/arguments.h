#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/interface_arguments.h"
#include "compiler/options.h"
#include "tasks/check_request.h"

namespace aneroid::cli {

/// The command line. Each command reads the fields that it has options for.
struct Arguments {
  std::string command;
  std::string model;
  std::vector<std::string> data;
  std::string output;
  std::string html;
  std::string format = "text";

  CheckRequest check;
  CompileOptions compile;
  InterfaceArguments interface;

  std::string rule;
  bool lists_ops = false;

  TargetNames target;
  std::vector<std::string> sources;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string against;
  std::string method;
  /// Empty for the command's own default.
  std::string numerics;
  int threads = 0;
  Tolerance tolerance;

  std::vector<std::string> allow;
  std::vector<std::string> only;

  std::string weights;
  std::optional<double> bits;
  std::vector<std::string> shapes;

  std::vector<std::string> failing_command;
  double timeout = 600;
  bool random_weights = false;
};

/// Nothing if the user asked for help or the version, which is then printed. Throws an Error for
/// bad usage.
std::optional<Arguments> parse_arguments(int argc, char** argv);

}  // namespace aneroid::cli
