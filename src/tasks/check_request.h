#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tasks/check.h"

namespace aneroid {

/// Checks as the command and the Python package ask for them: of files, by name. An empty field is
/// taken from the settings file, and otherwise has its default.
struct CheckRequest {
  /// Each model is checked for each device.
  std::vector<std::string> models;
  std::vector<std::string> devices;
  std::string os;
  std::string units;
  /// Ids of rules not to run, beside those that the settings name.
  std::vector<std::string> ignore;
  /// "error" or "warning".
  std::string fail_on;
  std::optional<double> budget_ms;

  /// The .pt2 that the models were converted from, for source lines.
  std::string source;
  /// Paths of a settings file, of recorded plans, and of a baseline to read and one to write.
  std::string config;
  std::string plan;
  std::string baseline;
  std::string write_baseline;
  /// Where the caller will write a web page, if anywhere, so that it is judged with the baseline.
  std::string html;
};

/// The settings file that the command reads from its working folder, unless it is given another.
constexpr const char* kSettingsFile = "aneroid.json";

/// One report for each model and device, with the models outermost.
std::vector<CheckReport> check_all(CheckRequest request);

}  // namespace aneroid
