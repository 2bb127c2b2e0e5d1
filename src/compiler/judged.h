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

/// Where a model goes.
struct Writers {
  /// Returns what the file then holds.
  std::function<Model(const Model&)> write;
  /// For Core AI: turns the package that was last written into a .aimodel, and says where that is.
  std::function<Path(const std::vector<KeptBuffer>&, Sums)> convert;
};

/// Compiles the sources, and runs what `write` reads back beside them. If they disagree and a safer
/// form does not, it writes that. The result has the last that was written.
Judged compile_and_judge(const std::vector<Source>& sources, const Settings& settings,
                         const Writers& writers);

}  // namespace aneroid::compiler
