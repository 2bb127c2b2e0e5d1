#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// The int32 value that fp16 `id` is computed from by a few elementwise ops, if there is one.
std::optional<ValueId> integer_source(const Graph& graph, ValueId id, int steps) {
  const Op* op = graph.uses.producer(id);
  if (op == nullptr || steps == 0) {
    return {};
  }
  if (op->type == "cast") {
    return dtype_of(graph, *op, "x") == DType::I32 ? op->input("x") : std::nullopt;
  }
  if (!(has_trait(*op, kReshapes | kRounds) ||
        is_one_of(*op, {"add", "sub", "mul", "real_div", "clip", "maximum", "minimum", "reduce_sum",
                        "cumsum"}))) {
    return {};
  }
  for (const std::string_view parameter : {"x", "y"}) {
    const auto operand = op->input(parameter);
    if (const auto source = operand ? integer_source(graph, *operand, steps - 1) : std::nullopt) {
      return source;
    }
  }
  return {};
}

void check_integer_via_fp16(Subject& subject) {
  constexpr int kSteps = 6;
  const Graph& graph = subject.graph;
  bool is_from_input = false;
  const Ops ops = subject.ops({"cast"}, [&](const Op& op) {
    if (dtype_of(graph, op, "x") != DType::F16 ||
        subject.function[op.outputs[0]].type.dtype != DType::I32) {
      return false;
    }
    const std::optional<ValueId> source = integer_source(graph, *op.input("x"), kSteps);
    is_from_input |= source && graph.uses.producer(before_moves(graph, *source)) == nullptr;
    return source.has_value();
  });
  if (!ops.empty()) {
    subject
        .report(ops, fmt::format("{} is an integer computed from integers in fp16, which is exact "
                                 "only up to 2048.{}",
                                 subject.name(*ops[0]), likewise(ops.size())))
        .severity = is_from_input ? Severity::Warning : Severity::Note;
  }
}

}  // namespace

Rule integer_via_fp16() {
  return {
      .id = "integer-via-fp16",
      .title = "Integers are computed through fp16",
      .explanation =
          "fp16 holds whole numbers exactly only up to 2048. Where a model multiplies or divides "
          "integers by a float and casts back, coremltools computes in fp16, and 6147 becomes "
          "6144. It is a warning when the integers are an input of the program, and a note "
          "otherwise.",
      .remedy = "Keep the arithmetic in integers, or keep these ops in fp32 with an `op_selector`.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources =
          {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/typed-execution.md"},
      .check = check_integer_via_fp16,
  };
}

}  // namespace aneroid::rules
