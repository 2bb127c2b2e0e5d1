#include <algorithm>

#include "analysis/patterns.h"
#include "passes/widen_integers.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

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

void check_narrowed_data(Subject& subject) {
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

std::string apply_to_data(const RepairContext& context) {
  // The casts back to int32 that follow then have nothing to do.
  return done_to(
      context.rewrite_named([](Builder& builder, const Graph& graph, const Op& op) -> Replacement {
        const auto is_cast = [](const Op* user) { return user->type == "cast"; };
        if (graph.uses.is_returned(op.outputs.at(0)) ||
            !std::ranges::all_of(graph.uses.users(op.outputs[0]), is_cast)) {
          return std::nullopt;
        }
        std::vector<Given> arguments = arguments_of(builder, op);
        set_argument(arguments, {"x", widened(builder, graph, operand(builder, op, "x").id())});
        return builder.results(op.type, arguments);
      }),
      "kept integers in int32");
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
      .check = check_narrowed_data,
      .repairs = {{.purpose = Repair::Purpose::Change, .apply = apply_to_data}},
  };
}

}  // namespace aneroid::rules
