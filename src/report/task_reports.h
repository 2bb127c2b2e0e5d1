#pragma once

#include <string>

#include "tasks/compile.h"
#include "tasks/fix.h"
#include "tasks/reduce.h"
#include "tasks/verify.h"

namespace aneroid {

std::string to_text(const FixReport& report, bool colour = false);
std::string to_json(const FixReport& report);
/// The forecasts before and after, with the repairs.
std::string to_html(const FixReport& report);

std::string to_text(const CompileReport& report, bool colour = false);
std::string to_json(const CompileReport& report);
/// The forecast, with the verdicts and what became of each weight.
std::string to_html(const CompileReport& report);

std::string to_text(const VerifyReport& report, bool colour = false);
std::string to_json(const VerifyReport& report);

std::string to_text(const ReduceReport& report, bool colour = false);
std::string to_json(const ReduceReport& report);

}  // namespace aneroid
