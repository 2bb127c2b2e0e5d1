#pragma once

#include <set>
#include <string>

#include "compiler/options.h"

namespace aneroid::compiler {

/// The parameters of some programs, each once. Where none is marked as such, all float attributes
/// count.
class Parameters {
 public:
  explicit Parameters(const std::vector<const torch::ExportedProgram*>& programs);

  /// Their elements.
  int64_t count() const { return count_; }
  bool contain(const Tensor& tensor) const;

 private:
  int64_t count_ = 0;
  std::set<std::string> openings_;
};

}  // namespace aneroid::compiler
