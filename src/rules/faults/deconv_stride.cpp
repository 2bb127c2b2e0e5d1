
#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// The least stride at which an fp32 `conv_transpose` is reported not to load.
constexpr int64_t kFailingDeconvStride = 16;

void check_deconv_stride(Subject& subject) {
  const Graph& graph = subject.graph;
  const Ops ops = subject.ops({"conv_transpose"}, [&](const Op& op) {
    return !is_half(graph, op) &&
           std::ranges::any_of(graph.integers(op, "strides"),
                               [](int64_t stride) { return stride >= kFailingDeconvStride; });
  });
  if (!ops.empty()) {
    subject.report(ops,
                   fmt::format("{} is an fp32 transposed convolution with the strides {}; one "
                               "with a stride of {} failed to load on a phone.{}",
                               subject.name(*ops[0]), to_string(graph.integers(*ops[0], "strides")),
                               kFailingDeconvStride, likewise(ops.size())));
  }
}

/// `x` with `factor - 1` zeros between neighbours along `axis`.
Var spread_out(Var x, int axis, int64_t factor) {
  const Dims all = sizes(x);
  const Var rows = reshape(x, {product(all, 0, axis + 1), 1, product(all, axis + 1)});
  Dims longer = all;
  longer[axis] = all[axis] * factor;
  return slice(reshape(pad(rows, 1, 0, factor - 1), longer), axis, 0, 1 - factor);
}

Replacement with_smaller_strides(Builder& builder, const Graph& graph, const Op& op) {
  if (graph.text(op, "pad_type").starts_with("same")) {
    return std::nullopt;  // That padding depends on the stride.
  }
  Ints strides = graph.integers(op, "strides");
  Var x = operand(builder, op, "x");
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    int64_t stride = std::min(strides[axis], kFailingDeconvStride - 1);
    while (strides[axis] % stride != 0) {
      --stride;
    }
    x = stride < strides[axis] ? spread_out(x, axis + 2, strides[axis] / stride) : x;
    strides[axis] = stride;
  }
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", x});
  set_argument(arguments, {"strides", strides});
  return builder.results(op.type, arguments);
}

}  // namespace

Rule deconv_stride() {
  return {
      .id = "deconv-stride",
      .title = "An fp32 transposed convolution has a stride of 16 or more",
      .explanation =
          "One such layer, in fp32, failed to load on a phone. Which of its sizes matter is "
          "unknown.",
      .remedy =
          "Convert in fp16, or spread the input with zeros and use a smaller stride. Neither is "
          "confirmed.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2450"},
      .check = check_deconv_stride,
      .repairs = {{.apply = replacing(with_smaller_strides,
                                      "spread the input with zeros, for a smaller stride")}},
  };
}

}  // namespace aneroid::rules
