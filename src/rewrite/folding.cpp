#include "rewrite/folding.h"

#include <algorithm>

#include "ops/traits.h"
#include "ops/verifier.h"

namespace aneroid {
namespace {

/// Up to this many elements, a result is computed at once.
constexpr int64_t kEagerElements = 1 << 16;
/// Up to this many, a result is stored even if its arguments are smaller. A mask of 4096 by 4096
/// fits, since making one at run time takes ops that the Neural Engine lacks.
constexpr int64_t kGrownElements = 1 << 24;

std::vector<Tensor> tensors_of(const Results& results) {
  std::vector<Tensor> tensors;
  for (const Datum& result : results) {
    tensors.push_back(std::get<Tensor>(result));
  }
  return tensors;
}

/// The one result of `op`, computed on each reading from a function that holds nothing else.
Tensor deferred_result(const Function& function, Op op, const Type& type) {
  Function alone{.opset_name = function.opset_name};
  for (Argument& argument : op.inputs) {
    for (ValueId& id : argument.values) {
      id = alone.add_value(function[id]);
    }
  }
  return Tensor::deferred(type.dtype, type.shape, [alone = std::move(alone), op = std::move(op)] {
    return std::get<Tensor>(evaluate_constant(alone, op).at(0)).bytes();
  });
}

/// The result of an op that needs no pass over the data of `x`.
std::optional<Tensor> relabelled(const Function& function, const Op& op, const Type& type) {
  if (has_trait(op, kReshapes)) {
    return function.constant(op, "x")->reshaped(type.shape);
  }
  if (op.type != "cast") {
    return std::nullopt;
  }
  const Tensor& x = *function.constant(op, "x");
  return x.count() > kEagerElements ? x.lazily_as(type.dtype) : x.as(type.dtype);
}

}  // namespace

std::optional<std::vector<Tensor>> fold(const Function& function, const Op& op,
                                        const Types& types) {
  const auto is_fixed = [](const Type& type) { return type.is_tensor() && type.is_static(); };
  if (op.is_constant() || types.empty() || !std::ranges::all_of(types, is_fixed)) {
    return std::nullopt;
  }
  const int64_t produced = element_count(types[0].shape);
  if (produced == 0 && types.size() == 1) {
    return std::vector{Tensor::zeros(types[0].dtype, types[0].shape)};
  }
  bool is_known = true;
  int64_t consumed = 0;
  int large_arguments = 0;
  for_each_operand(op, [&](ValueId id) {
    const Tensor* tensor = function.constant(id);
    is_known = is_known && tensor != nullptr && tensor->has_data();
    consumed += is_known ? tensor->count() : 0;
    large_arguments += is_known && tensor->count() > kEagerElements ? 1 : 0;
  });
  if (!is_known || produced > std::max(consumed, kGrownElements)) {
    return std::nullopt;
  }
  if (std::optional<Tensor> same_data = relabelled(function, op, types[0])) {
    return std::vector{std::move(*same_data)};
  }
  // Deferring an op on two deferred values could double the work at each level.
  if (produced > kEagerElements && large_arguments <= 1 && types.size() == 1) {
    return std::vector{deferred_result(function, op, types[0])};
  }
  return tensors_of(evaluate_constant(function, op));
}

void embed_constants(Function& function, Op& op) {
  if (!op.is_constant()) {
    return;
  }
  const bool takes_attributes = function.opset() < Opset::Ios18 ||
                                compression_of(&op) == Compression::Affine ||
                                compression_of(&op) == Compression::Cast;
  for (Argument& argument : op.inputs) {
    const LiteralPtr literal = function[argument.values[0]].literal;
    if (literal && takes_attributes) {
      op.attributes.push_back({argument.name, literal});
      argument.values.clear();
    } else if (literal) {
      argument.values[0] = function.add_value({"", literal->type, literal});
    }
  }
  std::erase_if(op.inputs, [](const Argument& argument) { return argument.values.empty(); });
}

}  // namespace aneroid
