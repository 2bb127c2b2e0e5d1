#include "analysis/shapes.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "analysis/graph.h"
#include "ir/feature_index.h"
#include "ops/registry.h"

namespace aneroid {
namespace {

/// Arithmetic on shapes never needs a larger tensor.
constexpr int64_t kLargestShapeTensor = 64;

/// Runs inference from the default shapes, and evaluates the arithmetic on shapes as it goes.
class Resolver {
 public:
  explicit Resolver(const Function& function)
      : function_(function), shapes_(function.values.size()) {
    for (size_t i = 0; i < shapes_.size(); ++i) {
      if (!function.values[i].type.is_static()) {
        shapes_[i] = function.values[i].type.shape;
      }
    }
  }

  std::vector<Shape> run() && {
    const FeatureIndex features(function_.signature.inputs);
    bool is_flexible = false;
    for (const ValueId id : function_.inputs) {
      if (!function_[id].type.is_static()) {
        resolve_input(id, features.find(function_[id].name));
        is_flexible = true;
      }
    }
    if (is_flexible) {
      for_each_op(function_.body, [&](const Op& op) { resolve(op); });
    }
    return std::move(shapes_);
  }

 private:
  Shape& shape(ValueId id) { return shapes_[static_cast<size_t>(id)]; }
  void resolve_input(ValueId id, const Feature* feature);
  void resolve(const Op& op);
  OpCall call_of(const Op& op);
  void evaluate(const OpDef& definition, const OpCall& call);

  const Function& function_;
  std::vector<Shape> shapes_;
  std::unordered_map<ValueId, Tensor> values_;
};

void Resolver::resolve_input(ValueId id, const Feature* feature) {
  Shape& sizes = shape(id);
  // An image's description has only its last two axes.
  const Shape given = feature != nullptr ? feature->shape : Shape();
  for (size_t back = 1; back <= sizes.size(); ++back) {
    int64_t& size = sizes[sizes.size() - back];
    if (size == kUnknown) {
      size = back <= given.size() ? std::max<int64_t>(given[given.size() - back], 1) : 1;
    }
  }
}

OpCall Resolver::call_of(const Op& op) {
  OpCall call(function_, op);
  auto operand = call.operands.begin();
  for (const Argument& argument : op.inputs) {
    for (const ValueId id : argument.values) {
      if (!operand->type.is_static() && (operand->type.ranked || !shape(id).empty())) {
        operand->type.shape = shape(id);
        operand->type.ranked = true;
      }
      if (const auto value = values_.find(id); value != values_.end()) {
        operand->tensor = &value->second;
      }
      ++operand;
    }
  }
  return call;
}

void Resolver::evaluate(const OpDef& definition, const OpCall& call) {
  const auto is_small = [](const Type& type) {
    return type.is_tensor() && type.is_static() && element_count(type.shape) <= kLargestShapeTensor;
  };
  const auto is_known = [&](const Operand& operand) {
    return operand.tensor != nullptr && is_small(operand.type);
  };
  if (call.results.size() != 1 || !is_small(call.results[0])) {
    return;
  }
  if (call.op.type == "shape" && call.type("x").is_static()) {
    values_[call.op.outputs[0]] = int_vector(call.shape("x"));
  } else if (definition.evaluate != nullptr && std::ranges::all_of(call.operands, is_known)) {
    values_[call.op.outputs[0]] =
        std::get<Tensor>(definition.evaluate(call).at(0)).as(call.results[0].dtype);
  }
}

void Resolver::resolve(const Op& op) {
  const OpDef* definition = op.is_constant() || !op.blocks.empty() ? nullptr : find_op(op.type);
  if (definition == nullptr || definition->infer == nullptr) {
    return;
  }
  try {
    OpCall call = call_of(op);
    call.results = definition->infer(call);
    if (call.results.size() != op.outputs.size()) {
      return;
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const Type& declared = function_[op.outputs[i]].type;
      const Shape& inferred = call.results[i].shape;
      Shape& sizes = shape(op.outputs[i]);
      if (!declared.ranked) {
        sizes = inferred;
      } else if (sizes.size() == inferred.size()) {
        std::ranges::transform(sizes, inferred, sizes.begin(), [](int64_t size, int64_t found) {
          return size == kUnknown ? found : size;
        });
      }
    }
    evaluate(*definition, call);
  } catch (const Error&) {
    return;  // The verifier reports bad ops; here their sizes just stay unknown.
  }
}

/// Whether the values given for `parameter`, and not just their shape, set a result's shape.
bool sets_shape(const Op& op, std::string_view parameter) {
  constexpr auto kSizes =
      std::to_array<std::string_view>({"shape", "begin", "end", "size", "start", "step", "reps",
                                       "pad", "k", "split_sizes", "one_hot_vector_size"});
  return is_one_of(op, {"non_zero", "non_maximum_suppression"}) ||
         std::ranges::count(kSizes, parameter) > 0;
}

}  // namespace

std::vector<Shape> default_shapes(const Function& function) {
  return Resolver(function).run();
}

std::vector<bool> data_dependent_shapes(const Function& function,
                                        const std::vector<Shape>& shapes) {
  std::vector<bool> has_varying_shape(shapes.size());
  if (std::ranges::all_of(shapes, is_static)) {
    return has_varying_shape;
  }
  // Whether a value follows from constants and the inputs' shapes alone.
  std::vector<bool> is_fixed(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    is_fixed[i] = function.values[i].literal != nullptr;
  }
  for_each_op(function.body, [&](const Op& op) {
    bool varies = false;
    bool reads_data = false;
    for (const Argument& argument : op.inputs) {
      for (const ValueId id : argument.values) {
        const auto i = static_cast<size_t>(id);
        varies = varies || has_varying_shape[i] || (!is_fixed[i] && sets_shape(op, argument.name));
        reads_data = reads_data || (!is_fixed[i] && op.type != "shape");
      }
    }
    for (const ValueId id : op.outputs) {
      const auto i = static_cast<size_t>(id);
      has_varying_shape[i] = varies && !is_static(shapes[i]);
      is_fixed[i] = !varies && !reads_data;
    }
  });
  return has_varying_shape;
}

}  // namespace aneroid
