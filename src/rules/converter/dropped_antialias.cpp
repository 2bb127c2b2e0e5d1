#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

void check_dropped_antialias(Subject& subject) {
  const Graph& graph = subject.graph;
  const Ops ops =
      subject.ops({"upsample_bilinear", "resize_bilinear", "resize"}, [&](const Op& op) {
        const auto shrinks = [&](size_t back) {
          return Graph::from_end(graph.result_shape(op), back) <
                 Graph::from_end(graph.shape(op, "x"), back);
        };
        return contains(subject.function.name_of(op), "2d_aa") && (shrinks(1) || shrinks(2));
      });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} is named after an antialiased resizing, but shrinks {} to {} "
                               "without the filter.{}",
                               subject.name(*ops[0]), to_string(graph.shape(*ops[0], "x")),
                               to_string(graph.result_shape(*ops[0])), likewise(ops.size())));
  }
}

}  // namespace

Rule dropped_antialias() {
  return {
      .id = "dropped-antialias",
      .title = "An antialiased resizing has lost its filter",
      .explanation =
          "The converter lowers `interpolate(antialias=True)` to a plain bilinear resizing. That "
          "gives other values wherever the image shrinks. The op is told by the name that it keeps "
          "from PyTorch.",
      .remedy = "Resize in the app, or pool first and then resize without `antialias`.",
      .severity = Severity::Error,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/issues/5728"},
      .check = check_dropped_antialias,
  };
}

}  // namespace aneroid::rules
