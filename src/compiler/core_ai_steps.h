#pragma once

#include "host/runner.h"
#include "support/progress.h"

namespace aneroid::compiler {

/// A method of a Core AI model, beside the package that it was made from and a host for that.
struct CoreAiMethod {
  const Model& hosted;
  std::string name;
  const std::vector<KeptBuffer>& buffers;
  Path asset;
};

/// The outputs of the first `steps`, as many as Apple's runtime gets through in `seconds`. The host
/// converts, so they are in the form that the PyTorch module has.
std::vector<Outputs> run_in_core_ai(const CoreAiMethod& method, const Steps& steps, double seconds,
                                    const Progress& progress);

}  // namespace aneroid::compiler
