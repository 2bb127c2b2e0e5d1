#include <algorithm>

#include "passes/widen_integers.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// How many rows the indices can reach after the narrowest of the casts and negative-index fix-ups
/// that they come through; nothing if they are never narrowed.
std::optional<int64_t> reach(const Graph& graph, ValueId indices) {
  constexpr int kLongestChain = 8;
  std::optional<int64_t> least;
  for (int step = 0; step < kLongestChain; ++step) {
    const DType dtype = graph.function[indices].type.dtype;
    const Op* op = graph.uses.producer(indices);
    if (op == nullptr || !(has_trait(*op, kCasts | kReshapes) || op->type == "select")) {
      break;
    }
    if (op->type == "cast" && is_integer(dtype) && bits_of(dtype) == 16) {
      const int64_t rows = is_signed_integer(dtype) ? 32768 : 65536;
      least = std::min(least.value_or(rows), rows);
    }
    const auto source = op->input(op->type == "select" ? "a" : "x");
    if (!source) {
      break;
    }
    indices = *source;
  }
  return least;
}

/// The length of the longest axis that `op` indexes.
int64_t rows_of(const Graph& graph, const Op& op) {
  const Shape& table = graph.shape(op, "x");
  const int64_t rank = std::ssize(table);
  const bool is_nd = op.type == "gather_nd";
  const int64_t axis = graph.integer(op, is_nd ? "batch_dims" : "axis", 0);
  const int64_t first = axis < 0 ? axis + rank : axis;
  const int64_t count = is_nd ? Graph::from_end(graph.shape(op, "indices"), 1) : 1;
  int64_t rows = 0;
  for (int64_t i = first; i >= 0 && i < rank && i - first < count; ++i) {
    rows = std::max(rows, table[i]);
  }
  return rows;
}

void check_narrowed_indices(Subject& subject) {
  const Graph& graph = subject.graph;
  const auto reach_of = [&](const Op& op) {
    const auto indices = op.input("indices");
    return (indices ? reach(graph, *indices) : std::nullopt).value_or(rows_of(graph, op));
  };
  const Ops ops =
      subject.ops(kGathers, [&](const Op& op) { return reach_of(op) < rows_of(graph, op); });
  if (!ops.empty()) {
    subject.report(
        ops,
        fmt::format("{} looks up {} rows with indices cast to 16 bits, which wrap from {} on.{}",
                    subject.name(*ops[0]), rows_of(graph, *ops[0]), reach_of(*ops[0]),
                    likewise(ops.size())));
  }
}

std::string apply_to_indices(const RepairContext& context) {
  return done_to(context.rewrite_named([](Builder& builder, const Graph& graph, const Op& op) {
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments,
                 {"indices", widened(builder, graph, operand(builder, op, "indices").id())});
    return builder.results(op.type, arguments);
  }),
                 "kept indices in int32");
}

}  // namespace

Rule narrowed_indices() {
  return {
      .id = "narrowed-indices",
      .title = "16-bit indices cannot span their table",
      .explanation =
          "From iOS 17, coremltools casts the indices of a gather to 16 bits. If the table has "
          "more rows than those reach, as a vocabulary of 128256 has, the higher indices wrap and "
          "fetch the wrong rows.",
      .remedy = "Look the table up outside Core ML, or remove the pass `common::add_int16_cast`.",
      .severity = Severity::Error,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/pull/7616",
                  "https://github.com/apple/coremltools/blob/HEAD/coremltools/converters/mil/mil/"
                  "passes/defs/quantization.py"},
      .check = check_narrowed_indices,
      .repairs = {{.purpose = Repair::Purpose::Change, .apply = apply_to_indices}},
  };
}

}  // namespace aneroid::rules
