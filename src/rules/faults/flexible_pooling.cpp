#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool has_ranges(const Function& function) {
  return std::ranges::any_of(function.signature.inputs,
                             [](const Feature& input) { return !input.ranges.empty(); });
}

bool pools_flexible_axis(const Graph& graph, const Op& op) {
  const Op* product = producer_of(graph, op, "x", "mul");
  if (product == nullptr || graph.is_constant(*product, "y") ||
      product->input("x") == product->input("y")) {
    return false;
  }
  const Shape& shape = graph.function[*op.input("x")].type.shape;
  return std::ranges::any_of(graph.integers(op, "axes"), [&](int64_t axis) {
    const int64_t index = axis < 0 ? axis + std::ssize(shape) : axis;
    return index >= 0 && index < std::ssize(shape) && shape[index] == kUnknown;
  });
}

void check_flexible_pooling(Subject& subject) {
  const Ops ops = subject.ops({"reduce_sum"},
                              [&](const Op& op) { return pools_flexible_axis(subject.graph, op); });
  if (!ops.empty() && subject.target.units != ComputeUnits::CpuOnly &&
      has_ranges(subject.function)) {
    subject.report(ops, fmt::format("{} sums masked values over an axis whose length is a range, "
                                    "which is reported to crash off the CPU.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule flexible_pooling() {
  return {
      .id = "flexible-pooling",
      .title = "A masked sum runs over an axis of flexible length",
      .explanation =
          "Masked mean pooling over a sequence axis with a range of lengths is reported to fail "
          "on every unit but the CPU: alone with an error about data-dependent shapes, and after "
          "an encoder with a crash.",
      .remedy = "Use static or enumerated shapes, or `cpu_only`.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/issues/2825"},
      .check = check_flexible_pooling,
  };
}

}  // namespace aneroid::rules
