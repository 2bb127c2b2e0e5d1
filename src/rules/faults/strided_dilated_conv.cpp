#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool is_strided_and_dilated(const Graph& graph, const Op& op) {
  const Shape strides = graph.integers(op, "strides");
  const Shape dilations = graph.integers(op, "dilations");
  for (size_t back = 1; back <= strides.size(); ++back) {
    if (Graph::from_end(strides, back) > 1 && Graph::from_end(dilations, back) > 1 &&
        Graph::from_end(graph.shape(op, "weight"), back) > 1) {
      return true;
    }
  }
  return false;
}

void check_strided_dilated_conv(Subject& subject) {
  const Ops ops = subject.ops(
      {"conv"}, [&](const Op& op) { return is_strided_and_dilated(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(
        ops,
        fmt::format(
            "{} has strides {} and dilations {}; one with both is reported to crash Core ML.{}",
            subject.name(*ops[0]), to_string(subject.graph.integers(*ops[0], "strides")),
            to_string(subject.graph.integers(*ops[0], "dilations")), likewise(ops.size())));
  }
}

Replacement conv_then_stride(Builder& builder, const Graph& graph, const Op& op) {
  if (graph.text(op, "pad_type").starts_with("same")) {
    return std::nullopt;  // That padding depends on the stride.
  }
  const Ints strides = graph.integers(op, "strides");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"strides", Ints(strides.size(), 1)});
  Var y = builder.op(op.type, arguments);
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
    y = slice(y, axis + 2, 0, INT64_MAX, strides[axis]);
  }
  return Vars{y};
}

}  // namespace

Rule strided_dilated_conv() {
  return {
      .id = "strided-dilated-conv",
      .title = "A convolution is both strided and dilated",
      .explanation =
          "A grouped 1-D convolution with stride 8 and dilation 2 is reported to crash Core ML "
          "every time on an M1 Pro. Which of its sizes matter is unknown, so every convolution "
          "with a stride and a dilation on one axis is reported.",
      .remedy =
          "Convolve with stride 1 and slice the result, or spread the kernel with zeros. Neither "
          "is confirmed.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/issues/11688"},
      .check = check_strided_dilated_conv,
      .repairs = {{.apply = replacing(conv_then_stride,
                                      "took the stride after the dilated convolution")}},
  };
}

}  // namespace aneroid::rules
