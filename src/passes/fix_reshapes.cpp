#include <algorithm>

#include "passes/passes.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {

int fix_reshapes(Function& function) {
  const UseDef uses(function);
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    if (op.type != "reshape" || !op.input("shape") || uses.is_constant(*op.input("shape"))) {
      return std::nullopt;
    }
    const Type result = builder[op.outputs.at(0)].type();
    // Beside a size of 0, the open one could be any.
    if (!result.ranked || std::ranges::count(result.shape, kUnknown) > 1 ||
        std::ranges::count(result.shape, 0) > 0) {
      return std::nullopt;
    }
    return Vars{expr::reshape(builder[op.input("x").value()], expr::dims(result.shape))};
  });
}

}  // namespace aneroid::passes
