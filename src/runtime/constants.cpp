#include "runtime/constants.h"

#include <algorithm>

#include "ops/registry.h"
#include "runtime/storage.h"

namespace aneroid {
namespace {

// Exporters chain two or three. The bound keeps a longer chain from exhausting the stack.
constexpr int kMaxDepth = 32;

class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) {
    require(depth < kMaxDepth, "more than {} `constexpr` ops are chained", kMaxDepth);
    ++depth_;
  }
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

const Op* Constants::expression(ValueId id) const {
  const Op* op = uses_.producer(id);
  return op != nullptr && op->is_decoder() ? op : nullptr;
}

OpCall Constants::call_of(const Op& expression) {
  OpCall call(function_, expression);
  auto operand = call.operands.begin();
  for (const Argument& argument : expression.inputs) {
    for (const ValueId id : argument.values) {
      require(holds(id), "`{}` of `{}` must be a constant", argument.name,
              function_.name_of(expression));
      (operand++)->tensor = &declared(id);
    }
  }
  call.results = infer(*find_op(expression.type), call);
  Types declared_types;
  for (const ValueId id : expression.outputs) {
    declared_types.push_back(function_[id].type);
  }
  require(std::ranges::equal(call.results, declared_types, compatible),
          "the results of `{}` are declared with the wrong types", function_.name_of(expression));
  return call;
}

const Tensor& Constants::declared(ValueId id) {
  if (const Tensor* plain = function_.constant(id)) {
    return *plain;
  }
  const Value& value = function_[id];
  if (expression(id) == nullptr || !value.type.is_tensor() || !value.type.is_static()) {
    fail("the constant `{}` is {}, not a tensor of a fixed shape", value.name,
         to_string(value.type));
  }
  if (!deferred_.contains(id)) {
    deferred_[id] = Tensor::deferred(value.type.dtype, value.type.shape,
                                     [this, id] { return expanded(id).bytes(); });
  }
  return deferred_[id];
}

const Tensor& Constants::widened(ValueId id) {
  if (!widened_.contains(id)) {
    const OwnBuffers buffers;
    const Tensor value = stored(declared(id), function_[id].type.dtype, false);
    if (value.dtype() != function_[id].type.dtype) {
      expanded_.erase(id);
    }
    widened_[id] = value;
  }
  return widened_[id];
}

const Tensor& Constants::expanded(ValueId id) {
  if (!expanded_.contains(id)) {
    const Op& op = *expression(id);
    const std::vector<Tensor> results =
        with_context(fmt::format("{} `{}`", op.type, function_.name_of(op)),
                     [&] { return evaluate_expression(op); });
    for (size_t i = 0; i < results.size(); ++i) {
      expanded_[op.outputs[i]] = results[i];
    }
  }
  return expanded_[id];
}

std::vector<Tensor> Constants::evaluate_expression(const Op& expression) {
  const Nesting nesting(depth_);
  const OwnBuffers buffers;
  const OpDef& def = *find_op(expression.type);
  const OpCall call = call_of(expression);
  std::vector<Tensor> tensors;
  for (const Datum& result : evaluate(def, call)) {
    tensors.push_back(std::get<Tensor>(result).as(call.results[tensors.size()].dtype));
  }
  return tensors;
}

}  // namespace aneroid
