#include "compress/report.h"

#include <algorithm>

namespace aneroid {

void HeldOutLoss::measure(const Agreements& outputs) {
  Agreements own;
  std::ranges::copy_if(outputs, std::back_inserter(own),
                       [&](const Agreement& output) { return steps.contains(output.step); });
  measures = own.empty() ? std::nullopt : std::optional(pooled(own));
}

}  // namespace aneroid
