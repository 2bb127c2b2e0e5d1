#pragma once

#include "compiler/options.h"
#include "host/editor.h"

namespace aneroid::compiler {

/// Turns a method that takes and returns all that its program does into one that pads its tokens
/// and keeps its caches. Core ML's shapes stay fixed.
void add_stepping(MethodEditor& editor, const Stepping& stepping);

void add_constant_method(Host& host, const std::string& name, const ConstantMethod& results);

}  // namespace aneroid::compiler
