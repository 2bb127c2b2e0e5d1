#include <cmath>
#include <ranges>

#include "repairs/catalogue.h"

namespace aneroid::repairs {
namespace {

Var product_of(Var x, Var y, bool transposes_y) {
  return x.builder().op(
      "matmul", {{"x", x}, {"y", y}, {"transpose_x", false}, {"transpose_y", transposes_y}});
}

Replacement unfused(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var query = operand(builder, op, "query");
  const double scale = 1 / std::sqrt(static_cast<double>(size(query, -1).known()));
  Var scores = product_of(query * scale, operand(builder, op, "key"), true);
  if (op.input("attn_mask")) {
    constexpr double kMasked = -30000;
    const Var mask = operand(builder, op, "attn_mask");
    scores = mask.dtype() == DType::Bool ? where(mask, scores, kMasked) : scores + mask;
  }
  return Vars{product_of(builder.op("softmax", {{"x", scores}, {"axis", -1}}),
                         operand(builder, op, "value"), false)};
}

/// Follows a tensor back through ops that only move its elements, and says for each element where
/// it came from. That shows a repeat of heads however the exporter spelled it.
class HeadTracer {
 public:
  explicit HeadTracer(const Graph& graph) : graph_(graph) {}

  /// A tensor that holds [batch, groups, length, width], of which another repeats each head several
  /// times in a row, perhaps with its last two axes swapped.
  struct Shared {
    ValueId id;
    Shape shape;
    bool is_swapped;
  };

  /// `id` has rank 4.
  std::optional<Shared> shared_heads(ValueId id) const {
    std::vector<const Op*> chain;
    const Op* op = graph_.uses.producer(id);
    while (op != nullptr &&
           is_one_of(*op, {"reshape", "transpose", "expand_dims", "squeeze", "identity"})) {
      chain.push_back(op);
      op = op->input("x") ? graph_.uses.producer(*op->input("x")) : nullptr;
    }
    if (op == nullptr || op->type != "tile" || !op->input("x") || graph_.elements(id) == 0 ||
        !graph_.function[id].type.is_static()) {
      return std::nullopt;
    }
    chain.push_back(op);
    for (const bool is_swapped : {false, true}) {
      Shape result = graph_.shape(id);
      std::swap(result[2], result[is_swapped ? 3 : 2]);
      Shape source = result;
      source[1] = element_count(graph_.shape(*op, "x")) / (result[0] * result[2] * result[3]);
      if (source[1] > 0 && result[1] % source[1] == 0 &&
          repeats_heads(chain, source, result, is_swapped)) {
        return Shared{*op->input("x"), source, is_swapped};
      }
    }
    return std::nullopt;
  }

 private:
  bool repeats_heads(const std::vector<const Op*>& chain, const Shape& source, const Shape& result,
                     bool is_swapped) const {
    Function scratch{.opset_name = graph_.function.opset_name};
    Builder builder(scratch);
    const Var positions =
        cast(reshape(arange(builder, element_count(source)), dims(source)), DType::I32);
    Var traced = reshape(positions, dims(graph_.shape(*chain.back(), "x")));
    for (auto& op : std::views::reverse(chain)) {
      const Ints order = graph_.integers(*op, (op)->type == "tile" ? "reps" : "perm");
      if ((op)->type == "tile" || (op)->type == "transpose") {
        traced = (op)->type == "tile" ? tile(traced, dims(order)) : transpose(traced, order);
      }
      traced = reshape(traced, dims(graph_.result_shape(*op)));
    }
    const Var expected =
        reshape(tile(unsqueeze(positions, 2), {1, 1, result[1] / source[1], 1, 1}), dims(result));
    return traced.constant() &&
           traced.constant() == (is_swapped ? swap_axes(expected, 2, 3) : expected).constant();
  }

  const Graph& graph_;
};

/// Stacks the heads of each group as rows, so that the keys or values need no repeating.
Replacement grouped(Builder& builder, const Graph& graph, const Op& op) {
  if (op.type != "matmul" || graph.integer(op, "transpose_x", 0) != 0 ||
      !builder[op.outputs.at(0)].type().is_static()) {
    return std::nullopt;
  }
  const Var x = operand(builder, op, "x");
  const Var y = operand(builder, op, "y");
  const auto shared = x.rank() == 4 && y.rank() == 4 && x.shape()[1] == y.shape()[1]
                          ? HeadTracer(graph).shared_heads(y.id())
                          : std::nullopt;
  if (!shared) {
    return std::nullopt;
  }
  // Often the tensor from before it was given an axis to repeat along.
  const Op* raising = graph.uses.producer(shared->id);
  const bool is_raised = raising != nullptr && is_one_of(*raising, {"reshape", "expand_dims"});
  const Var heads = reshape(is_raised ? operand(builder, *raising, "x") : builder[shared->id],
                            dims(shared->shape));
  const Var rows = reshape(x, {size(x, 0), size(heads, 1), -1, size(x, 3)});
  const Var result =
      product_of(rows, heads, shared->is_swapped != (graph.integer(op, "transpose_y", 0) != 0));
  return Vars{reshape(result, sizes(builder[op.outputs[0]]))};
}

std::string apply_grouping(const Patient& patient) {
  Function& function = patient.edit();
  const Graph graph(function);
  return done_to(rewrite(function, [&](Builder& builder,
                                       const Op& op) { return grouped(builder, graph, op); }),
                 "multiplied by shared keys and values without repeating them");
}

}  // namespace

Repair unfuse_attention() {
  return {.rule = "fused-attention",
          .grade = RepairGrade::Rounding,
          .apply = [](const Patient& patient) {
            return done_to(patient.rewrite_named(unfused),
                           "spelled attention out as products and a softmax");
          }};
}

Repair group_heads() {
  return {.rule = "tiled-heads", .purpose = Repair::Purpose::Speed, .apply = apply_grouping};
}

}  // namespace aneroid::repairs
