#include "formats/torch/size_formula.h"

#include <array>
#include <regex>

namespace aneroid::torch {

std::string size_formula(std::string_view expression) {
  // Also keeps the matcher's recursion shallow.
  constexpr size_t kLongestLinear = 200;
  static const std::array<std::pair<std::regex, const char*>, 5> steps = {{
      {std::regex(R"(Symbol\('(\w+)'[^()]*\))"), "$1"},
      {std::regex(R"(Integer\((-?\d+)\))"), "$1"},
      {std::regex(R"(Mul\((\d+), (\w+)\))"), "$1*$2"},
      {std::regex(R"(Add\(([\w*]+), (\d+)\))"), "$1 + $2"},
      {std::regex(R"(Add\(([\w*]+), -(\d+)\))"), "$1 - $2"},
  }};
  std::string formula(expression);
  for (const auto& [pattern, replacement] : steps) {
    formula = expression.size() <= kLongestLinear
                  ? std::regex_replace(formula, pattern, replacement)
                  : formula;
  }
  return formula;
}

}  // namespace aneroid::torch
