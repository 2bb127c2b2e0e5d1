#pragma once

#include <map>
#include <string>

#include "ir/program.h"

namespace aneroid::coreml {

// coremltools rejects attributes that it does not know, so the PyTorch line of each op is stored
// in the model's metadata, as JSON: {function: {file: {output name: line}}}.

/// Moves the source lines in the metadata, if any, to the ops.
void take_source_lines(Program& program);

/// The program's metadata, plus the source lines of its ops if any has one.
std::map<std::string, std::string> metadata_with_source_lines(const Program& program);

}  // namespace aneroid::coreml
