#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "support/content_hash.h"

namespace aneroid::passes {
namespace {

/// Hashes a weight without holding all of it.
std::string content_key(const Tensor& tensor) {
  constexpr int64_t kRun = 1 << 21;
  Content content(to_string(tensor.type()));
  const Tensor source = tensor.is_streamed() ? tensor : tensor.elements(0, tensor.count());
  for (int64_t first = 0; first < tensor.count(); first += kRun) {
    const int64_t count = std::min(kRun, tensor.count() - first);
    content.append(byte_size(tensor.dtype(), count),
                   [=] { return source.elements(first, count).bytes(); });
  }
  ContentHash hash;
  hash.add(content);
  return hash.uuid();
}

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
