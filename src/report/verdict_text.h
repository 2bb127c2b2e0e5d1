#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/terminal.h"
#include "verdict/agreement.h"

// The parts of the texts of `compile`, `fix` and `verify` that are about a verdict.

namespace aneroid {

/// An indented paragraph.
void print_item(std::string_view text, Terminal& out);
/// The first few, and how many more there are.
void print_list(const std::vector<std::string>& lines, Terminal& out);

std::string percent(double share);
std::string with_line(const std::string& text, const std::optional<SourceLine>& source);

/// How each output differs, and why any was not judged.
void print_outputs(const Agreements& agreements, Terminal& out);

/// How near the outputs are, such as "exactly" or "(signal to noise 48 dB, cosine 1.0000)".
std::string within(const Agreements& agreements, const Tolerance& tolerance);

}  // namespace aneroid
