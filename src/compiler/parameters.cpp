#include "compiler/parameters.h"

#include <algorithm>

#include "ir/content_key.h"

namespace aneroid::compiler {

Parameters::Parameters(const std::vector<const torch::ExportedProgram*>& programs) {
  using Input = torch::ExportedProgram::Input;
  const bool has_marks = std::ranges::any_of(programs, [](const auto* program) {
    return std::ranges::any_of(program->inputs, &Input::is_parameter);
  });
  DistinctTensors distinct;
  std::set<std::pair<int, std::string>> seen;
  for (const torch::ExportedProgram* program : programs) {
    for (const Input& input : program->inputs) {
      if (!input.data || !is_float(input.data->dtype()) || (has_marks && !input.is_parameter)) {
        continue;
      }
      openings_.insert(opening_key(*input.data));
      // Equal matrices are tied. Equal vectors may be two norms that were never trained.
      const std::string name = input.data->rank() < 2 ? input.attribute : "";
      count_ +=
          seen.emplace(distinct.number_of(*input.data), name).second ? input.data->count() : 0;
    }
  }
}

bool Parameters::contain(const Tensor& tensor) const {
  return openings_.contains(opening_key(tensor));
}

}  // namespace aneroid::compiler
