#include "analysis/graph.h"
#include "passes/passes.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

/// `op`, a product or a sum, as the layer that it follows with other constants.
Replacement fused(Builder& builder, const UseDef& uses, const Op& op) {
  const Op* layer = is_one_of(op, {"mul", "add"}) ? uses.producer(*op.input("x")) : nullptr;
  if (layer == nullptr || !has_trait(*layer, kLayer) || !layer->input("weight") ||
      uses.users(layer->outputs[0]).size() != 1) {
    return std::nullopt;
  }
  const Var result = builder[layer->outputs[0]];
  const Var weight = builder[*layer->input("weight")];
  const Var factor = builder[*op.input("y")];
  const int axis = layer->type == "linear" ? result.rank() - 1 : 1;
  const int64_t channels = result.shape()[axis];
  const bool is_by_channel = element_count(factor.shape()) == channels &&
                             Graph::from_end(factor.shape(), result.rank() - axis) == channels;
  const int weight_axis = layer->type == "conv_transpose" ? 1 : 0;
  if (!factor.constant() || !is_by_channel || factor.rank() > result.rank() ||
      (op.type == "mul" && (!weight.constant() || weight.shape()[weight_axis] != channels))) {
    return std::nullopt;
  }
  // Users know it by the layer's module, not by the norm's.
  builder.set_origin({builder.function().name_of(op), op.index, layer->source, layer->module});
  const Var bias = layer->input("bias") ? builder[*layer->input("bias")]
                                        : full(builder, {channels}, result.dtype(), 0);
  std::vector<Given> arguments = arguments_of(builder, *layer);
  set_argument(arguments, {"bias", binary(op.type, bias, flatten(factor))});
  if (op.type == "mul") {
    set_argument(arguments,
                 {"weight", weight * along(flatten(factor), weight_axis, weight.rank())});
  }
  return builder.results(layer->type, arguments);
}

}  // namespace

void fuse_channels(Function& function) {
  // The scale goes in on the first round, the shift on the second.
  for (int round = 0; round < 2; ++round) {
    const UseDef uses(function);
    rewrite(function, [&](Builder& builder, const Op& op) { return fused(builder, uses, op); });
  }
}

}  // namespace aneroid::passes
