#pragma once

#include <optional>
#include <string>
#include <vector>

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

  std::string rule;
};

/// Nothing if the user asked for help or the version, which is then printed. Throws an Error for
/// bad usage.
std::optional<Arguments> parse_arguments(int argc, char** argv);

}  // namespace aneroid::cli
