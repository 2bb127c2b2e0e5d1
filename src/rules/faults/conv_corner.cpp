#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool has_reported_form(const Graph& graph, const Op& op) {
  const Shape& weight = graph.shape(op, "weight");
  return weight.size() == 4 && weight[1] > 1 && weight[2] == 3 && weight[3] == 2 &&
         graph.integers(op, "strides") == Shape{2, 2} && graph.text(op, "pad_type") == "custom" &&
         graph.integers(op, "pad") == Shape{1, 1, 1, 1};
}

void check_conv_corner(Subject& subject) {
  const Ops ops =
      subject.ops({"conv"}, [&](const Op& op) { return has_reported_form(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} has a 3x2 kernel, stride 2 and padding, for which the last "
                                    "element of each channel is reported to be wrong.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement conv_of_padded(Builder& builder, const Graph& graph, const Op& op) {
  const Ints amounts = graph.integers(op, "pad");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", pad(pad(operand(builder, op, "x"), 2, amounts.at(0), amounts.at(1)),
                                    3, amounts.at(2), amounts.at(3))});
  set_argument(arguments, {"pad_type", "valid"});
  set_argument(arguments, {"pad", Ints(4, 0)});
  return builder.results(op.type, arguments);
}

}  // namespace

Rule conv_corner() {
  return {
      .id = "conv-corner",
      .title = "A padded 3x2 convolution of stride 2 gets its last corner wrong",
      .explanation =
          "For a kernel of 3x2 with stride 2, padding 1 and more than one channel, the last "
          "element of each channel is reported to be wrong. Other kernels were not tried.",
      .remedy =
          "Pad with a separate op, or widen the kernel to 3x3 with zeros. Neither is confirmed.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2515"},
      .check = check_conv_corner,
      .repairs = {{.apply = replacing(conv_of_padded, "padded before the convolution")}},
  };
}

}  // namespace aneroid::rules
