#pragma once

#include <string>

#include "formats/coreml/mil_lexer.h"
#include "formats/coreml/weights.h"

// Types and constants in MIL text.

namespace aneroid::coreml {

Type parse_type(MilLexer& lexer, int depth = 0);
/// Reads `TYPE(VALUE)`.
LiteralPtr parse_literal(MilLexer& lexer, WeightReader& weights);

std::string print_type(const Type& type);
std::string print_literal(const Literal& literal);

}  // namespace aneroid::coreml
