#include <algorithm>

#include "rules/catalogue.h"
#include "rules/patterns.h"

namespace aneroid::rules {
namespace {

bool has_narrowed_data(const Graph& graph, const Op& op) {
  const Op* cast = producer_of(graph, op, "x", "cast");
  const std::optional<DType> dtype = dtype_of(graph, op, "x");
  if (cast == nullptr || dtype_of(graph, *cast, "x") != DType::I32 ||
      (dtype != DType::I16 && dtype != DType::U16)) {
    return false;
  }
  // A tensor's sizes are rarely that large.
  return producer_of(graph, *cast, "x", "shape") == nullptr;
}

/// One number that stays in the program is nearly always a position, as `.item()` gives.
bool is_position(const Graph& graph, const Op& op) {
  return Graph::product(graph.shape(op, "x")) == 1 &&
         std::ranges::none_of(graph.function.body.outputs, [&](ValueId id) {
           return before_moves(graph, id) == before_moves(graph, op.outputs[0]);
         });
}

void check(Subject& subject) {
  const Graph& graph = subject.graph;
  Ops ops = subject.ops({"gather", "gather_along_axis", "gather_nd", "squeeze", "topk"},
                        [&](const Op& op) { return has_narrowed_data(graph, op); });
  if (ops.empty()) {
    return;
  }
  std::ranges::stable_partition(ops, [&](const Op* op) { return !is_position(graph, *op); });
  const int largest = dtype_of(graph, *ops[0], "x") == DType::I16 ? 32767 : 65535;
  subject
      .report(ops, fmt::format("{} moves int32 data as 16-bit integers, so values above {} wrap.{}",
                               subject.name(*ops[0]), largest, likewise(ops.size())))
      .severity = is_position(graph, *ops[0]) ? Severity::Note : Severity::Warning;
}

}  // namespace

Rule narrowed_data() {
  return {
      .id = "narrowed-data",
      .title = "Integer data is cast to 16 bits and back",
      .explanation =
          "From iOS 17, coremltools casts int32 data to 16 bits around `gather`, `squeeze` and "
          "`topk`, whatever its values. By MIL's semantics 100000 does not survive that, although "
          "one reporter's device still gave the right value. For a single number that is not "
          "returned, which is usually a position, it is a note.",
      .remedy = "Remove the pass `common::add_int16_cast`, or keep the op out of the delegate.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/apple/coremltools/issues/2222"},
      .check = check,
  };
}

}  // namespace aneroid::rules
