#pragma once

#include <string>

#include "report/terminal.h"
#include "tasks/check.h"

namespace aneroid {

std::string to_text(const CheckReport& report, bool colour = false);
std::string to_json(const CheckReport& report);

/// One finding, as a heading and indented paragraphs.
void print_finding(const Finding& finding, bool names_program, Terminal& out);

/// Such as "1 error, 2 warnings", or "no findings".
std::string count_findings(const CheckReport& report);

}  // namespace aneroid
