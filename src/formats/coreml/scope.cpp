#include "formats/coreml/scope.h"

#include <algorithm>

namespace aneroid::coreml {

void normalise(Function& function, Op& op) {
  std::ranges::sort(op.inputs, {}, &Argument::name);
  std::ranges::sort(op.attributes, {}, &Attribute::name);
  if (op.type != "const") {
    return;
  }
  const auto value = std::ranges::find(op.attributes, "val", &Attribute::name);
  require(value != op.attributes.end() && op.outputs.size() == 1, "the constant `{}` has no value",
          function.name_of(op));
  Value& output = function[op.outputs[0]];
  if (!compatible(output.type, value->value->type)) {
    fail("the constant `{}` is declared {}, but holds {}", output.name, to_string(output.type),
         to_string(value->value->type));
  }
  output.literal = std::move(value->value);
  op.attributes.erase(value);
}

}  // namespace aneroid::coreml
