#include "ir/program.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {

const Function& Program::function(std::string_view name) const {
  require(!functions.empty(), "a Core ML {} has no functions", kind);
  if (name.empty() && default_function.empty() && functions.size() == 1) {
    return functions.front();
  }
  if (name.empty()) {
    name = default_function.empty() ? "main" : std::string_view(default_function);
  }
  const auto found = std::ranges::find(functions, name, &Function::name);
  if (found == functions.end()) {
    fail("there is no function `{}`; the program has {}", name,
         join(functions, ", ", [](const Function& other) { return other.name; }));
  }
  return *found;
}

Function& Program::function(std::string_view name) {
  return const_cast<Function&>(std::as_const(*this).function(name));
}

}  // namespace aneroid
