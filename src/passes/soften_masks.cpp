#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "analysis/patterns.h"
#include "ir/core_ml_facts.h"
#include "passes/building.h"
#include "passes/passes.h"
#include "support/small_floats.h"

namespace aneroid::passes {
namespace {

class Softening {
 public:
  explicit Softening(const Function& function)
      : graph_(function), has_blocks_(has_blocks(function)) {}

  Replacement replace(Builder& builder, const Op& op) {
    const std::string_view parameter = masked_parameter(op);
    if (has_blocks_) {
      softened_.clear();  // What is made inside one block cannot be used from another.
    }
    const std::optional<ValueId> input =
        op.input(parameter) ? soften(builder, *op.input(parameter), kLongestMaskChain)
                            : std::nullopt;
    if (!input) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {parameter, builder[*input]});
    const Var result = builder.op(op.type, arguments);
    if (op.type != "softmax" || !is_tested_for_nan(op.outputs[0])) {
      return Vars{result};
    }
    // A row that is masked throughout gives NaN, and this program counts on that.
    const Var peak =
        reduce("reduce_max", operand(builder, op, "x"), {graph_.integer(op, "axis", -1)});
    return Vars{where(equal(peak, -INFINITY), NAN, result)};
  }

 private:
  bool is_tested_for_nan(ValueId id) {
    if (!tested_) {
      tested_.emplace();
      for (const Op& op : std::views::reverse(graph_.function.body.ops)) {
        const auto is_tested = [&](ValueId result) { return tested_->contains(result); };
        if (is_nan_test(graph_.function, op) || std::ranges::any_of(op.outputs, is_tested)) {
          for_each_operand(op, [&](ValueId source) { tested_->insert(source); });
        }
      }
    }
    return tested_->contains(id);
  }

  /// `id` computed again from finite masks; nothing if it comes from no mask. `sign` is -1 where it
  /// is subtracted from the scores.
  std::optional<ValueId> soften(Builder& builder, ValueId id, int steps, float sign = 1) {
    if (!softened_.contains({id, sign})) {
      const Tensor* tensor = graph_.function.constant(id);
      const Op* op = graph_.uses.producer(id);
      std::optional<ValueId> result;
      if (is_float(graph_.function[id].type.dtype) &&
          (tensor != nullptr || (op != nullptr && steps > 0))) {
        result = tensor != nullptr ? soften_constant(builder, *tensor, sign)
                                   : soften_op(builder, *op, steps, sign);
      }
      softened_[{id, sign}] = result;
    }
    return softened_[{id, sign}];
  }

  static std::optional<ValueId> soften_constant(Builder& builder, const Tensor& tensor,
                                                float sign) {
    // A positive factor may be a sharp temperature, unless it is as large as this.
    constexpr float kLeastPenalty = 1e9;
    const auto is_mask = [&](float value) {
      return sign > 0 ? value <= -kHalfMax : value >= kLeastPenalty;
    };
    Tensor values = tensor.as(DType::F32).clone();
    const std::span<float> all(values.mutable_data<float>(), values.count());
    if (std::ranges::none_of(all, is_mask)) {
      return std::nullopt;
    }
    std::ranges::replace_if(
        all, [&](float value) { return sign * value < kMasked; },
        sign * static_cast<float>(kMasked));
    return builder.constant(values.as(tensor.dtype())).id();
  }

  std::optional<ValueId> soften_op(Builder& builder, const Op& op, int steps, float sign) {
    if (!carries_mask(op)) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    bool is_changed = false;
    for (Given& argument : arguments) {
      const bool is_subtracted = op.type == "sub" && argument.name == "y";
      for (Var& value : argument.values) {
        const std::optional<ValueId> softer =
            soften(builder, value.id(), steps - 1, is_subtracted ? -sign : sign);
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
  /// The values that lead to a test for NaN.
  std::optional<std::set<ValueId>> tested_;
  std::map<std::pair<ValueId, float>, std::optional<ValueId>> softened_;
};

}  // namespace

int soften_masks(Function& function) {
  Softening softening(function);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return softening.replace(builder, op); });
}

}  // namespace aneroid::passes
