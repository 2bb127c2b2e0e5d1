#include <algorithm>
#include <map>

#include "repairs/catalogue.h"
#include "repairs/fp16_safety.h"
#include "support/small_floats.h"

namespace aneroid::repairs {
namespace {

/// Its exponential is 0, yet two of these and a score still add up within fp16.
constexpr double kMasked = -30000;
/// How many ops may lie between a mask and its softmax.
constexpr int kLongestChain = 16;

class Softening {
 public:
  explicit Softening(const Function& function)
      : graph_(function), has_blocks_(std::ranges::any_of(function.body.ops, [](const Op& op) {
          return !op.blocks.empty();
        })) {}

  Replacement replace(Builder& builder, const Op& op) {
    const std::string_view parameter = op.type == "softmax" ? "x" : "attn_mask";
    const bool is_masked =
        is_one_of(op, {"softmax", "scaled_dot_product_attention"}) && op.input(parameter);
    if (has_blocks_) {
      softened_.clear();  // What is made inside one block cannot be used from another.
    }
    const std::optional<ValueId> input =
        is_masked ? soften(builder, *op.input(parameter), kLongestChain) : std::nullopt;
    if (!input) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {parameter, builder[*input]});
    return builder.results(op.type, arguments);
  }

 private:
  /// `id` computed again from finite masks; nothing if it comes from no mask.
  std::optional<ValueId> soften(Builder& builder, ValueId id, int steps) {
    if (!softened_.contains(id)) {
      const Tensor* tensor = graph_.function.constant(id);
      const Op* op = graph_.uses.producer(id);
      std::optional<ValueId> result;
      if (is_float(graph_.function[id].type.dtype) &&
          (tensor != nullptr || (op != nullptr && steps > 0))) {
        result =
            tensor != nullptr ? soften_constant(builder, *tensor) : soften_op(builder, *op, steps);
      }
      softened_[id] = result;
    }
    return softened_[id];
  }

  static std::optional<ValueId> soften_constant(Builder& builder, const Tensor& tensor) {
    Tensor values = tensor.as(DType::F32).clone();
    const std::span<float> all(values.mutable_data<float>(), values.count());
    if (std::ranges::none_of(all, [](float value) { return value <= -kHalfMax; })) {
      return std::nullopt;
    }
    std::ranges::replace_if(
        all, [](float value) { return value < kMasked; }, static_cast<float>(kMasked));
    return builder.constant(values.as(tensor.dtype())).id();
  }

  std::optional<ValueId> soften_op(Builder& builder, const Op& op, int steps) {
    if (!is_one_of(op, {"add", "sub", "mul", "select", "cast", "identity", "reshape", "expand_dims",
                        "squeeze", "transpose", "tile", "slice_by_index", "slice_by_size", "gather",
                        "fill", "fill_like", "band_part", "concat"})) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    bool is_changed = false;
    for (Given& argument : arguments) {
      for (Var& value : argument.values) {
        const std::optional<ValueId> softer = soften(builder, value.id(), steps - 1);
        is_changed = is_changed || softer;
        value = softer ? builder[*softer] : value;
      }
    }
    if (!is_changed) {
      return std::nullopt;
    }
    const Var result = builder.op(op.type, arguments);
    builder.refine(result, builder[op.outputs.at(0)].shape());
    return result.id();
  }

  Graph graph_;
  bool has_blocks_;
  std::map<ValueId, std::optional<ValueId>> softened_;
};

}  // namespace

int soften_softmax_masks(Function& function) {
  Softening softening(function);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return softening.replace(builder, op); });
}

Repair soften_masks() {
  return {
      .rule = "infinite-mask", .grade = RepairGrade::Rounding, .apply = [](const Patient& patient) {
        return done_to(soften_softmax_masks(patient.edit()), "made masks finite");
      }};
}

}  // namespace aneroid::repairs
