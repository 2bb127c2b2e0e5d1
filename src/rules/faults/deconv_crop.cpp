#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool crops_unevenly(const Graph& graph, const Op& op) {
  const Shape amounts = graph.integers(op, "pad");
  for (size_t i = 0; i + 1 < amounts.size() && graph.text(op, "pad_type") == "custom"; i += 2) {
    if (amounts[i] != amounts[i + 1]) {
      return true;
    }
  }
  return false;
}

void check_deconv_crop(Subject& subject) {
  const Graph& graph = subject.graph;
  const Ops ops = subject.ops({"conv_transpose"}, [&](const Op& op) {
    return is_half(graph, op) && crops_unevenly(graph, op);
  });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} crops its result by {}; in fp16, an uneven crop is reported "
                               "to shift the output.{}",
                               subject.name(*ops[0]), to_string(graph.integers(*ops[0], "pad")),
                               likewise(ops.size())));
  }
}

Replacement cropped_evenly(Builder& builder, const Graph& graph, const Op& op) {
  const Ints amounts = graph.integers(op, "pad");
  Ints even(amounts.size());
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    even[i] = even[i + 1] = std::min(amounts[i], amounts[i + 1]);
  }
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"pad", even});
  Var y = conv_transpose(builder, arguments);
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    y = pad(y, static_cast<int64_t>(i / 2) + 2, even[i] - amounts[i], even[i] - amounts[i + 1]);
  }
  builder.refine(y, builder[op.outputs.at(0)].shape());
  return Vars{y};
}

}  // namespace

Rule deconv_crop() {
  return {
      .id = "deconv-crop",
      .title = "A transposed convolution crops its two ends unevenly",
      .explanation =
          "An fp16 `conv_transpose` with the padding [1, 0] is reported to give a shifted output.",
      .remedy =
          "Crop both ends alike, and slice off the rest, as coremltools does for PyTorch's "
          "`output_padding`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2324"},
      .check = check_deconv_crop,
      .repairs = {{.apply = replacing(cropped_evenly, "sliced off the uneven part of the crop")}},
  };
}

}  // namespace aneroid::rules
