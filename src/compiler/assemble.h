#pragma once

#include <string>
#include <vector>

#include "compiler/options.h"
#include "ir/model.h"
#include "lower/exported.h"

namespace aneroid::compiler {

struct NamedProgram {
  /// The method's name, such as "forward".
  std::string name;
  lower::LoweredProgram program;
  Stepping stepping;
};

/// A model of the format "pt2" that runs lowered programs as they are, to be compared with.
Model assemble_source(std::vector<NamedProgram> methods);

/// A PyTorch program as a model that can be run and inspected, in fp32 and int64. It is what
/// `open_model` gives for a .pt2. Messages call it `path`.
Model source_model(std::shared_ptr<const torch::ExportedProgram> program, const std::string& path,
                   const Stepping& stepping = {});

inline Model source_model(const Source& source) {
  return source_model(source.program, source.path, source.stepping);
}

/// A model of the format "pte" that calls legal programs through Core ML's delegate. With
/// `may_join`, several become functions of one Core ML model where the OS allows. `units` is the
/// delegate's compile spec.
Model assemble_pte(std::vector<NamedProgram> methods, const std::string& units, bool may_join);

/// Gives a lone Core ML program a host with a method for each function, which takes and returns
/// what that function does. Repairs can then move its boundary and still be checked against the
/// original.
void add_host(Model& model);

}  // namespace aneroid::compiler
