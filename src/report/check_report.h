#pragma once

#include <span>
#include <string>

#include "compress/report.h"
#include "report/terminal.h"
#include "tasks/check.h"

namespace aneroid {

std::string to_text(const CheckReport& report, bool colour = false);
std::string to_json(const CheckReport& report);

/// Several reports side by side; a lone one as above.
std::string to_text(std::span<const CheckReport> reports, bool colour = false);
std::string to_json(std::span<const CheckReport> reports);

/// A SARIF 2.1.0 log with one run.
std::string to_sarif(std::span<const CheckReport> reports);

/// What a page says beside its reports.
struct PageOptions {
  /// A name for each report, such as "Before" and "After". By default, its model and device.
  std::vector<std::string> labels;
  /// Sentences to put under the verdict, such as the repairs that were made.
  std::vector<std::string> remarks;
  /// The index of the report that it opens on.
  int shown = 0;
  std::vector<CompressedLayer> layers;
};

/// One web page that needs no other file and no network.
std::string to_html(std::span<const CheckReport> reports, const PageOptions& options = {});

/// One finding, as a heading and indented paragraphs.
void print_finding(const Finding& finding, bool names_program, Terminal& out);

/// Such as "1 error, 2 warnings", or "no findings".
std::string count_findings(const CheckReport& report);

/// A sentence that sets the slowest call against the budget, which the report must have.
std::string budget_sentence(const CheckReport& report);

/// The command that a user would want to type next; empty if there is none.
std::string next_command(const CheckReport& report);

/// For each report, its model's file name, or its path where that would not tell two apart.
std::vector<std::string> model_names(std::span<const CheckReport> reports);

Tint tint_of(Severity severity);

}  // namespace aneroid
