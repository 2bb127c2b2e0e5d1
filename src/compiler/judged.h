#pragma once

#include <functional>

#include "compiler/pipeline.h"

namespace aneroid::compiler {

struct Judged : Built {
  std::vector<CompiledMethod> methods;
};

/// Compiles the sources, and runs what `write` reads back beside them. If they disagree and a safer
/// form does not, it writes that. The result has the last that was written.
Judged compile_and_judge(const std::vector<Source>& sources, const Settings& settings,
                         const std::function<Model(const Model&)>& write);

}  // namespace aneroid::compiler
