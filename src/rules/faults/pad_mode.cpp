#include <algorithm>

#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool pads_outer_axes(const Graph& graph, const Op& op) {
  const std::string mode = graph.text(op, "mode");
  if (mode.empty() || mode == "constant") {
    return false;
  }
  const std::vector<int64_t> pad = graph.integers(op, "pad");
  if (pad.empty()) {
    // The amounts are in a missing weight file, but the shapes show them.
    const Shape& before = graph.shape(op, "x");
    const Shape& after = graph.result_shape(op);
    return before.size() > 2 && before.size() == after.size() &&
           !std::equal(before.begin(), before.end() - 2, after.begin());
  }
  return pad.size() > 4 &&
         std::any_of(pad.begin(), pad.end() - 4, [](int64_t n) { return n != 0; });
}

void check_pad_mode(Subject& subject) {
  const Ops ops =
      subject.ops({"pad"}, [&](const Op& op) { return pads_outer_axes(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} pads in mode `{}` beyond the last two axes, which Core ML "
                                    "is reported to refuse at load.{}",
                                    subject.name(*ops[0]), subject.graph.text(*ops[0], "mode"),
                                    likewise(ops.size())));
  }
}

Replacement padded_axis_by_axis(Builder& builder, const Graph& graph, const Op& op) {
  const Ints amounts = graph.integers(op, "pad");
  Var x = operand(builder, op, "x");
  require(!amounts.empty(), "the amounts of padding are not constant");
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    x = pad_with_copies(x, x.rank() - static_cast<int>((amounts.size() - i) / 2), amounts[i],
                        amounts[i + 1], graph.text(op, "mode"));
  }
  return Vars{x};
}

}  // namespace

Rule pad_mode() {
  return {
      .id = "pad-mode",
      .title = "Reflecting or replicating padding reaches beyond the last two axes",
      .explanation =
          "coremltools converts it, and Apple's parser then refuses the program: only constant "
          "padding may apply to other axes.",
      .remedy = "Pad one axis at a time, moving it last, or use slices and `concat`.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/11708",
                  "https://github.com/apple/coremltools/pull/2697"},
      .check = check_pad_mode,
      .repairs = {{.apply = replacing(padded_axis_by_axis, "padded outer axes by concatenation")}},
  };
}

}  // namespace aneroid::rules
