#include "compiler/sharing.h"

#include <map>

#include "lower/exported.h"

namespace aneroid::compiler {

std::set<std::string> written_buffers(const torch::ExportedProgram& program) {
  std::set<std::string> identities;
  for (const lower::Port& port : lower::lower_program(program).buffers) {
    identities.insert(port.identity);
  }
  return identities;
}

bool share_a_weight(const std::vector<const torch::ExportedProgram*>& programs) {
  constexpr int64_t kCompared = 256;
  std::map<std::string, size_t> holders;
  for (size_t i = 0; i < programs.size(); ++i) {
    for (const torch::ExportedProgram::Input& input : programs[i]->inputs) {
      if (!input.data || input.data->count() < kCompared) {
        continue;
      }
      const Bytes start = input.data->elements(0, kCompared).bytes();
      // Zeros are a buffer's first value, and nothing to share.
      const bool is_blank = start.view().find_first_not_of('\0') == std::string_view::npos;
      const std::string key = to_string(input.data->type()) + std::string(start.view());
      if (!is_blank && holders.try_emplace(key, i).first->second != i) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace aneroid::compiler
