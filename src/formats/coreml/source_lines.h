#pragma once

#include <map>
#include <string>

#include "ir/program.h"

namespace aneroid::coreml {

// coremltools rejects attributes that it does not know, so the PyTorch line of each op is stored
// in the model's metadata, as JSON: {function: {file: {output name: line}}}. So is its module,
// under a key of its own: {function: {module: [output name]}}.

/// What a model stores for the line's file: its name, without the folders of whoever exported it.
std::string shipped_name(const SourceLine& source);

/// Moves the lines and modules in the metadata, if any, to the ops.
void take_source_lines(Program& program);

/// The program's metadata, plus the lines and modules of its ops.
std::map<std::string, std::string> metadata_with_source_lines(const Program& program);

}  // namespace aneroid::coreml
