
#include <algorithm>
#include <set>

#include "analysis/delegate_call.h"
#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

/// A `band_part` that stands for `torch.diagonal(x)`: offset 0, over the first two axes.
struct DiagonalMask {
  const Op* op = nullptr;
  /// False if all that says so is a name that a person could have given to a real mask.
  bool is_certain = false;
};

/// Whether `name` is what an exporter calls a node of the op `diagonal`, whatever it then appends.
bool names_diagonal(std::string_view name) {
  const std::vector<std::string_view> words = split(name, '_');
  auto word = words.begin();
  word += word != words.end() && *word == "aten" ? 1 : 0;
  if (word == words.end() || *word != "diagonal") {
    return false;
  }
  return std::all_of(word + 1, words.end(), [](std::string_view rest) {
    return rest == "copy" || rest == "default" || rest == "cast" || rest == "fp16" ||
           rest.find_first_not_of("0123456789") == std::string_view::npos;
  });
}

std::string_view label_of(const Op& op) {
  const Literal* label = find_attribute(op.attributes, "name");
  const bool is_text =
      label != nullptr && label->tensor.dtype() == DType::String && label->tensor.count() == 1;
  return is_text ? std::string_view(label->tensor.strings()[0]) : std::string_view();
}

/// Whether a method expects the result of `op` with one axis fewer.
bool is_expected_as_diagonal(const Graph& graph, const std::vector<DelegateCall>& calls,
                             const Op& op) {
  return std::ranges::any_of(calls, [&](const DelegateCall& call) {
    return std::ranges::any_of(call.outputs, [&](const BoundArgument& output) {
      return output.value && before_casts(graph, *output.value) == op.outputs[0] &&
             call.host(output).is_tensor() &&
             call.host(output).tensor.shape.size() + 1 == graph.result_shape(op).size();
    });
  });
}

/// Whether the matrix is only summed whole, as in a trace, for which the mask gives the same.
bool is_only_summed(const Graph& graph, const Op& op) {
  const Ops& users = graph.uses.users(op.outputs[0]);
  return graph.result_shape(op).size() == 2 && !graph.uses.is_returned(op.outputs[0]) &&
         !users.empty() && std::ranges::all_of(users, [&](const Op* user) {
           return user->type == "reduce_sum" && graph.result_shape(*user).empty();
         });
}

/// `calls` are those of the graph's function.
std::vector<DiagonalMask> find_diagonal_masks(const Graph& graph,
                                              const std::vector<DelegateCall>& calls) {
  std::vector<DiagonalMask> masks;
  for_each_op(graph.function.body, [&](const Op& op) {
    if (op.type != "band_part" || op.outputs.empty() || graph.integer(op, "lower", -1) != 0 ||
        graph.integer(op, "upper", -1) != 0) {
      return;
    }
    bool is_named = false;
    bool is_certain = is_expected_as_diagonal(graph, calls, op);
    for (const std::string_view name :
         {std::string_view(graph.function.name_of(op)), label_of(op)}) {
      is_named |= names_diagonal(name);
      // A person may call a real mask "diagonal", but not these.
      is_certain |= names_diagonal(name) && (name.starts_with("aten_") || contains(name, "_copy"));
    }
    if ((is_named || is_certain) && !is_only_summed(graph, op)) {
      masks.push_back({&op, is_certain});
    }
  });
  return masks;
}

void check_diagonal_as_mask(Subject& subject) {
  const std::vector<DiagonalMask> masks = find_diagonal_masks(subject.graph, subject.calls);
  for (const bool is_certain : {true, false}) {
    Ops ops;
    for (const DiagonalMask& mask : masks) {
      if (mask.is_certain == is_certain) {
        ops.push_back(mask.op);
      }
    }
    if (!ops.empty()) {
      Finding& finding = subject.report(
          ops, fmt::format("{} {} `torch.diagonal`, but it masks the matrix and keeps all of {}.{}",
                           subject.name(*ops[0]), is_certain ? "stands for" : "is named after",
                           to_string(subject.graph.result_shape(*ops[0])), likewise(ops.size())));
      finding.severity = is_certain ? Severity::Error : Severity::Warning;
    }
  }
}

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
    if (has_trait(op, kReduces) && old_type(op.outputs.at(0)).shape.empty()) {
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
void require_planned_shapes(const RepairContext& context) {
  for (const DelegateCall& call : delegate_calls(context.model, context.site())) {
    for (const BoundArgument& output : call.outputs) {
      const Shape& planned = call.host(output).tensor.shape;
      const Type& given = context.function()[output.value.value_or(ValueId{})].type;
      require(output.value && (compatible(given, {given.dtype, planned}) ||
                               (planned.empty() && given.shape == Shape{1})),
              "`{}` would still not have its planned shape", output.name);
    }
  }
}

std::string apply_take_diagonal(const RepairContext& context) {
  Function& function = context.edit();
  const std::set<const Op*> masks = certain_masks(context.model, context.site());
  rewrite(function, Retyping(function, masks));
  for (const ValueId id : function.body.outputs) {
    const auto feature =
        std::ranges::find(function.signature.outputs, function[id].name, &Feature::name);
    if (feature != function.signature.outputs.end() && !feature->shape.empty() &&
        function[id].type.is_static() && function[id].type.rank() > 0) {
      feature->shape = function[id].type.shape;
    }
  }
  require_planned_shapes(context);
  return done_to(static_cast<int>(masks.size()), "took the diagonal instead of masking the matrix");
}

bool has_certain_mask(const Model& model, const Finding& finding) {
  return !certain_masks(model, finding.site).empty();
}

}  // namespace

Rule diagonal_as_mask() {
  return {
      .id = "diagonal-as-mask",
      .title = "`torch.diagonal` was lowered to a mask",
      .explanation =
          "coremltools 8.3 and 9.0 lower `diagonal` to `band_part`, which zeroes the rest of the "
          "matrix and keeps its shape. As a result it overruns the method's memory. Inside a "
          "model it is silent: the mean of the diagonal of a 5x5 matrix comes out five times too "
          "small. The op is told from a real `band_part` by its name, or by the shape that the "
          "method expects of it.",
      .remedy =
          "Take the diagonal by indexing, `x[i, i]` with `i = torch.arange(n)`, or compile the "
          ".pt2 with `aneroid compile`.",
      .severity = Severity::Error,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/issues/11718"},
      .check = check_diagonal_as_mask,
      .repairs = {{.purpose = Repair::Purpose::Change,
                   .stage = Repair::Stage::Values,
                   .apply = apply_take_diagonal,
                   .suits = has_certain_mask}},
  };
}

}  // namespace aneroid::rules
