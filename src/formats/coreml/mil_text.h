#pragma once

#include <string>
#include <string_view>

#include "formats/coreml/weights.h"
#include "ir/program.h"

namespace aneroid::coreml {

/// Whether `text` starts as a model.mil does.
bool looks_like_mil(std::string_view text);

/// Reads MIL text in either of its spellings. Any Error gives the line.
Program parse_mil(std::string_view text, FileFinder find_weights = find_in({}));

/// An ML Program as text in the newer spelling. Constants in weight files stay references.
std::string print_mil(const Program& program);

}  // namespace aneroid::coreml
