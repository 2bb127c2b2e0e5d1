#include "tasks/requirements.h"

#include <algorithm>

#include "ane/target.h"
#include "ir/arenas.h"

namespace aneroid {

Requirements requirements_of(const Model& model) {
  Requirements needs{.os = static_cast<int>(Opset::Ios15)};
  for (const FunctionSite& site : function_sites(model)) {
    const auto opset = static_cast<int>(function_at(model, site).opset());
    needs.os = std::clamp(opset, needs.os, kNewestOs);
  }
  if (!model.host) {
    return needs;
  }
  needs.shares_arenas = std::ranges::count_if(model.host->methods, [](const Method& method) {
                          return method.arena_sizes.size() == kSharedArena + 1;
                        }) > 1;
  const bool is_multifunction = std::ranges::any_of(
      model.host->payloads, [](const Payload& payload) { return !payload.shared_key.empty(); });
  // From ExecuTorch's tags: 1.2 brought multifunction payloads and `share_memory_arenas`. Releases
  // before 1.0 were not compared.
  needs.executorch = is_multifunction || needs.shares_arenas ? "1.2" : "1.0";
  return needs;
}

}  // namespace aneroid
