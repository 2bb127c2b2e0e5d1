#include <algorithm>
#include <set>

#include "repairs/catalogue.h"
#include "rules/converter/diagonal_as_mask.h"

namespace aneroid::repairs {
namespace {

/// PyTorch's default: over the first two axes, with the diagonal as the last.
Var diagonal_of(Var x) {
  Ints order = iota(2, x.rank());
  order.insert(order.end(), {0, 1});
  const Var matrices = transpose(x, order);
  const int64_t width = size(matrices, -1).known();
  return slice(flatten(matrices, -2), -1, 0, std::min(size(matrices, -2).known(), width) * width,
               width + 1);
}

/// The converter typed everything after the mask for a matrix, and may have taken axes from that
/// too. This types those ops again.
class Retyping {
 public:
  explicit Retyping(const Function& function, std::set<const Op*> masks)
      : masks_(std::move(masks)) {
    for (const Value& value : function.values) {
      old_types_.push_back(value.type);
    }
  }

  Replacement operator()(Builder& builder, const Op& op) {
    if (masks_.contains(&op)) {
      return Vars{diagonal_of(operand(builder, op, "x"))};
    }
    bool is_affected = false;
    for_each_operand(
        op, [&](ValueId id) { is_affected = is_affected || builder[id].type() != old_type(id); });
    if (!is_affected) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    if (op.type.starts_with("reduce_") && old_type(op.outputs.at(0)).shape.empty()) {
      std::erase_if(arguments, [](const Given& given) { return given.name == "axes"; });
    } else {
      require(!takes_axes(op) && op.blocks.empty(), "`{}` was converted for the matrix",
              builder.function().name_of(op));
    }
    return builder.results(op.type, arguments);
  }

 private:
  const Type& old_type(ValueId id) const { return old_types_[static_cast<size_t>(id)]; }

  static bool takes_axes(const Op& op) {
    return std::ranges::any_of(std::array{"axis", "axes", "perm", "begin", "reps", "pad", "weight",
                                          "transpose_x", "lower"},
                               [&](const char* name) { return op.input(name).has_value(); });
  }

  std::set<const Op*> masks_;
  std::vector<Type> old_types_;
};

std::set<const Op*> certain_masks(const Model& model, const FunctionSite& site) {
  std::set<const Op*> masks;
  for (const DiagonalMask& mask :
       find_diagonal_masks(Graph(function_at(model, site)), delegate_calls(model, site))) {
    if (mask.is_certain) {
      masks.insert(mask.op);
    }
  }
  return masks;
}

/// What the method plans for each output is PyTorch's word on its shape.
void require_planned_shapes(const Patient& patient) {
  for (const DelegateCall& call : delegate_calls(patient.model, patient.site())) {
    for (const BoundArgument& output : call.outputs) {
      const Shape& planned = call.host(output).tensor.shape;
      const Type& given = patient.function()[output.value.value_or(ValueId{})].type;
      require(output.value && (compatible(given, {given.dtype, planned}) ||
                               (planned.empty() && given.shape == Shape{1})),
              "`{}` would still not have its planned shape", output.name);
    }
  }
}

std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  const std::set<const Op*> masks = certain_masks(patient.model, patient.site());
  rewrite(function, Retyping(function, masks));
  for (const ValueId id : function.body.outputs) {
    const auto feature =
        std::ranges::find(function.signature.outputs, function[id].name, &Feature::name);
    if (feature != function.signature.outputs.end() && !feature->shape.empty() &&
        function[id].type.is_static() && function[id].type.rank() > 0) {
      feature->shape = function[id].type.shape;
    }
  }
  require_planned_shapes(patient);
  return done_to(static_cast<int>(masks.size()), "took the diagonal instead of masking the matrix");
}

}  // namespace

Repair take_diagonal() {
  return {.rule = "diagonal-as-mask",
          .purpose = Repair::Purpose::Change,
          .apply = apply,
          .suits = [](const Model& model, const Finding& finding) {
            return !certain_masks(model, finding.site).empty();
          }};
}

}  // namespace aneroid::repairs
