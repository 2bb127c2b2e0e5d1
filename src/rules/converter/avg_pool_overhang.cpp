#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool overhangs(const Graph& graph, const Op& op) {
  if (graph.integer(op, "ceil_mode", 0) == 0 ||
      graph.integer(op, "exclude_padding_from_average", 0) != 0) {
    return false;
  }
  const Shape kernel = graph.integers(op, "kernel_sizes");
  const Shape strides = graph.integers(op, "strides");
  const Shape pad = graph.text(op, "pad_type") == "custom" ? graph.integers(op, "pad") : Shape();
  for (size_t back = 1; back <= kernel.size(); ++back) {
    const auto at = [&](const Shape& sizes) {
      return static_cast<double>(Graph::from_end(sizes, back));
    };
    const double padding = pad.size() < 2 * back ? 0.0
                                                 : 1.0 * Graph::from_end(pad, 2 * back) +
                                                       Graph::from_end(pad, 2 * back - 1);
    if ((at(graph.result_shape(op)) - 1) * at(strides) + at(kernel) >
        at(graph.shape(op, "x")) + padding) {
      return true;
    }
  }
  return false;
}

void check_avg_pool_overhang(Subject& subject) {
  const Ops ops =
      subject.ops({"avg_pool"}, [&](const Op& op) { return overhangs(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} has `ceil_mode` and a window that overhangs the edge, which "
                               "Core ML is reported to divide by the whole kernel's area.{}",
                               subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule avg_pool_overhang() {
  return {
      .id = "avg-pool-overhang",
      .title = "An average pool's last window overhangs its input",
      .explanation =
          "With `ceil_mode`, PyTorch divides a window that overhangs the edge by the elements "
          "that it covers. Core ML is reported to divide by the whole kernel when padding counts, "
          "so the last row and column come out too small.",
      .remedy = "Without padding, set `count_include_pad=False`, which changes nothing in PyTorch.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2772"},
      .check = check_avg_pool_overhang,
  };
}

}  // namespace aneroid::rules
