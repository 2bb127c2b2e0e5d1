#include "rules/rule.h"

#include <array>

namespace aneroid {

std::string_view name_of(Severity severity) {
  constexpr std::array kNames{"error", "warning", "note"};
  return kNames.at(static_cast<size_t>(severity));
}

std::string_view name_of(Effect effect) {
  constexpr std::array kNames{"wrong-result", "failure", "slow"};
  return kNames.at(static_cast<size_t>(effect));
}

std::string_view name_of(RepairGrade grade) {
  constexpr std::array kNames{"exact", "rounding", "interface", "lossy"};
  return kNames.at(static_cast<size_t>(grade));
}

}  // namespace aneroid
