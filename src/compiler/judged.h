#pragma once

#include <functional>

#include "compiler/pipeline.h"
#include "compress/report.h"

namespace aneroid::compiler {

struct Judged : Built {
  std::vector<CompiledMethod> methods;
  std::optional<CompressionReport> compression;
  std::map<std::string, double> alternative_ms;
};

/// Compiles the sources, and runs what `write` reads back beside them. If they disagree and a safer
/// form does not, it writes that. The result has the last that was written.
Judged compile_and_judge(const std::vector<Source>& sources, const Settings& settings,
                         const std::function<Model(const Model&)>& write);

}  // namespace aneroid::compiler
