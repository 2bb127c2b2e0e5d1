
#include <algorithm>

#include "ir/core_ml_facts.h"
#include "passes/passes.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool is_ranged(const Feature& input) {
  return std::ranges::any_of(input.ranges,
                             [](const SizeRange& range) { return range.lower != range.upper; });
}

void check_limits(Subject& subject, const std::vector<const Feature*>& enumerated) {
  for (const Feature* input : enumerated) {
    if (input->enumerated.size() > kMostEnumeratedShapes) {
      subject
          .report({}, fmt::format("`{}` has {} shapes; Core ML takes at most {}.", input->name,
                                  input->enumerated.size(), kMostEnumeratedShapes))
          .effect = Effect::Failure;
      return;
    }
  }
  const std::vector<Feature>& inputs = subject.function.signature.inputs;
  const auto ranged = std::ranges::find_if(inputs, is_ranged);
  const auto unequal = std::ranges::find_if(enumerated, [&](const Feature* input) {
    return input->enumerated.size() != enumerated[0]->enumerated.size();
  });
  if (!enumerated.empty() && ranged != inputs.end()) {
    subject
        .report({},
                fmt::format("`{}` has enumerated shapes and `{}` a range; Core ML cannot mix them.",
                            enumerated[0]->name, ranged->name))
        .effect = Effect::Failure;
  } else if (unequal != enumerated.end()) {
    subject
        .report({},
                fmt::format("`{}` has {} shapes and `{}` has {}; Core ML pairs them by position.",
                            enumerated[0]->name, enumerated[0]->enumerated.size(), (*unequal)->name,
                            (*unequal)->enumerated.size()))
        .effect = Effect::Failure;
  } else if (enumerated.size() > 1 && subject.target.os < 18) {
    subject
        .report({}, fmt::format("{} inputs have enumerated shapes; before iOS 18 only one may.",
                                enumerated.size()))
        .effect = Effect::Failure;
  }
}

void check_ops(Subject& subject) {
  const Ops reshapes = subject.ops(
      {"reshape"}, [&](const Op& op) { return !subject.graph.is_constant(op, "shape"); });
  const Ops norms = subject.ops({"layer_norm"}, [&](const Op& op) {
    return !subject.function[op.outputs[0]].type.is_static();
  });
  if (!reshapes.empty()) {
    subject.report(reshapes, fmt::format("{} reshapes to a computed shape, which takes a model "
                                         "with enumerated shapes off the Neural Engine.{}",
                                         subject.name(*reshapes[0]), likewise(reshapes.size())));
  } else if (!norms.empty()) {
    subject
        .report(norms, fmt::format("{} is a layer_norm under enumerated shapes, which took one "
                                   "model off the Neural Engine in 2023.{}",
                                   subject.name(*norms[0]), likewise(norms.size())))
        .evidence = Evidence::MeasuredOnce;
  }
}

void check_flexible_shapes(Subject& subject) {
  const std::vector<Feature>& inputs = subject.function.signature.inputs;
  std::vector<const Feature*> enumerated;
  for (const Feature& input : inputs) {
    if (input.enumerated.size() > 1) {
      enumerated.push_back(&input);
    }
  }
  check_limits(subject, enumerated);
  if (!subject.target.allows_ane()) {
    return;
  }
  if (const auto ranged = std::ranges::find_if(inputs, is_ranged); ranged != inputs.end()) {
    subject.report({}, fmt::format("`{}` takes a range of shapes, {}. The Neural Engine runs these "
                                   "only from iOS 17.4, if the app says that they change seldom.",
                                   ranged->name, ranged->allowed_shapes()));
  } else if (!enumerated.empty()) {
    check_ops(subject);
  }
}

bool names_ops(const Model& /*model*/, const Finding& finding) {
  return !finding.ops.empty();
}

Replacement spelled_layer_norm(Builder& builder, const Graph& graph, const Op& op) {
  if (op.type != "layer_norm" || builder[op.outputs.at(0)].type().is_static()) {
    return std::nullopt;
  }
  const Var x = operand(builder, op, "x");
  const Ints axes = op.input("axes") ? graph.integers(op, "axes") : iota(0, x.rank());
  Shape spread(x.rank(), 1);
  for (const int64_t axis : axes) {
    spread[axis_in(axis, x.rank())] = x.shape()[axis_in(axis, x.rank())];
  }
  const Tensor* epsilon = graph.function.constant(op, "epsilon");
  Var result = safe_rms_norm(x - reduce("reduce_mean", x, axes), axes,
                             epsilon != nullptr ? epsilon->to_reals().at(0) : 1e-5);
  for (const auto& [parameter, type] : {std::pair{"gamma", "mul"}, {"beta", "add"}}) {
    if (op.input(parameter)) {
      result = binary(type, result, reshape(operand(builder, op, parameter), dims(spread)));
    }
  }
  return Vars{result};
}

std::string apply_fixed_forms(const RepairContext& context) {
  Function& function = context.edit();
  const std::string reshapes = done_to(fix_reshapes(function), "gave reshapes constant shapes");
  const Graph graph(function);
  const std::string norms = done_to(
      rewrite(function, [&](Builder& builder,
                            const Op& op) { return spelled_layer_norm(builder, graph, op); }),
      "wrote layer norms as means and products");
  return reshapes + (reshapes.empty() || norms.empty() ? "" : ", and ") + norms;
}

}  // namespace

Rule flexible_shapes() {
  return {
      .id = "flexible-shapes",
      .title = "Flexible shapes may keep the program off the Neural Engine",
      .explanation =
          "Enumerated shapes stay on the Neural Engine unless they bring a reshape to a computed "
          "shape; a `layer_norm` under them also took one model off it, at nine times the time. "
          "Core ML takes at most 128 of them, and before iOS 18 for only one input. Those of "
          "several inputs are paired by position, and cannot be mixed with ranges. A range of "
          "shapes uses the engine only from iOS 17.4, with the hint that shapes change seldom, "
          "and each new shape is compiled again, which took about two minutes in one model.",
      .remedy = "Use static shapes, with one function or method for each, or else enumerated ones.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources =
          {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/flexible-inputs.md",
           "https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/faqs.md",
           "https://github.com/apple/coremltools/issues/1909",
           "https://github.com/apple/coremltools/issues/2271",
           "https://github.com/apple/coremltools/issues/2548"},
      .check = check_flexible_shapes,
      .repairs = {{.grade = RepairGrade::Rounding, .apply = apply_fixed_forms, .suits = names_ops}},
  };
}

}  // namespace aneroid::rules
