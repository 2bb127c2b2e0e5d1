#pragma once

#include "compiler/options.h"
#include "formats/executorch/payload.h"

namespace aneroid::compiler {

struct Partition {
  executorch::WrittenPayload payload;
  std::vector<CompiledMethod> methods;
};

/// What a partitioner hands to ExecuTorch: one payload for Core ML's delegate, with a function for
/// each source that takes all of its inputs, gives all of its outputs, and needs nothing of the
/// host. Throws an Error if it disagrees with a source.
Partition compile_partition(const std::vector<Source>& sources, const CompileOptions& options);

/// Why `program` cannot be compiled; empty if it can.
std::string compile_obstacle(const torch::ExportedProgram& program, const CompileOptions& options);

}  // namespace aneroid::compiler
