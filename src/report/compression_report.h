#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compress/report.h"
#include "report/terminal.h"

namespace aneroid {

/// Sentences on the size, and on what each method lost. `subject` is what the size is of.
std::vector<std::string> compression_summary(const CompressionReport& report,
                                             std::string_view subject);

/// Those, and the layers that do the most damage.
void print_compression(const std::optional<CompressionReport>& report, std::string_view subject,
                       Terminal& out);

}  // namespace aneroid
