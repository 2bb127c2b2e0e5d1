#include <algorithm>
#include <map>

#include "ir/content_key.h"
#include "passes/passes.h"

namespace aneroid::passes {
namespace {

void share_within(Program& program) {
  constexpr int64_t kWorthSharing = 256;
  std::map<std::string, LiteralPtr> known;
  const auto share = [&](LiteralPtr& literal) {
    if (literal && !literal->blob && literal->type.is_tensor() &&
        literal->tensor.count() >= kWorthSharing && literal->type.dtype != DType::String) {
      literal = known.try_emplace(content_key(literal->tensor), literal).first->second;
    }
  };
  for (Function& function : program.functions) {
    for_each_op(function.body, [&](Op& op) {
      if (op.is_constant()) {
        std::ranges::for_each(op.outputs, [&](ValueId id) { share(function[id].literal); });
        for_each_operand(op, [&](ValueId id) { share(function[id].literal); });
        std::ranges::for_each(op.attributes, [&](Attribute& attribute) { share(attribute.value); });
      }
    });
  }
}

}  // namespace

void share_weights(Model& model) {
  for (size_t i = 0; i < model.programs.size(); ++i) {
    const bool is_changed = !model.host || model.host->payloads[i].original.empty();
    if (is_changed && model.programs[i].functions.size() > 1) {
      share_within(model.programs[i]);
    }
  }
}

}  // namespace aneroid::passes
