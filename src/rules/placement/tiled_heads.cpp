#include <algorithm>
#include <map>
#include <ranges>

#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_tiled_heads(Subject& subject) {
  const Graph& graph = subject.graph;
  const auto attends = [](const Op* op) {
    return is_one_of(*op, {"scaled_dot_product_attention", "matmul", "transpose"});
  };
  const auto merges_heads = [&](const Op* op) {
    return op->type == "reshape" && graph.result_shape(*op).size() < 5 && !op->outputs.empty() &&
           std::ranges::any_of(graph.uses.users(op->outputs[0]), attends);
  };
  const Ops ops = subject.eligible_ops({"tile"}, [&](const Op& op) {
    return graph.result_shape(op).size() == 5 && subject.forecast_of(op).unit == Unit::Ane &&
           std::ranges::any_of(graph.uses.users(op.outputs[0]), merges_heads);
  });
  double ms = 0;
  for (const Op* op : ops) {
    ms += subject.forecast_of(*op).ms;
  }
  if (!ops.empty()) {
    subject
        .report(ops, fmt::format("{} repeats keys or values as {}.{} Forecast: {} per call.",
                                 subject.name(*ops[0]), to_string(graph.result_shape(*ops[0])),
                                 likewise(ops.size()), roughly(ms)))
        .cost_ms = ms;
  }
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
  std::optional<Shared> shared_heads(ValueId id) {
    std::vector<const Op*> chain;
    const Op* op = graph_.uses.producer(id);
    while (op != nullptr && (has_trait(*op, kReshapes) || op->type == "transpose")) {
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
          is_repeat(chain, source, result, is_swapped)) {
        return Shared{*op->input("x"), source, is_swapped};
      }
    }
    return std::nullopt;
  }

 private:
  /// Every layer of a model has the same chain, and tracing one moves every element.
  bool is_repeat(const std::vector<const Op*>& chain, const Shape& source, const Shape& result,
                 bool is_swapped) {
    std::vector<Shape> key = {
        source, result, {is_swapped ? 1 : 0}, graph_.shape(*chain.back(), "x")};
    for (const Op* op : chain) {
      key.push_back(graph_.result_shape(*op));
      key.push_back(graph_.integers(*op, "perm"));
    }
    const auto [entry, is_new] = known_.try_emplace(key, false);
    entry->second = is_new ? repeats_heads(chain, source, result, is_swapped) : entry->second;
    return entry->second;
  }

  bool repeats_heads(const std::vector<const Op*>& chain, const Shape& source, const Shape& result,
                     bool is_swapped) const {
    Function scratch{.opset_name = graph_.function.opset_name};
    Builder builder(scratch);
    const Var positions =
        cast(reshape(arange(builder, element_count(source)), dims(source)), DType::I32);
    Var traced = reshape(positions, dims(graph_.shape(*chain.back(), "x")));
    for (auto& op : std::views::reverse(chain)) {
      const Ints order = graph_.integers(*op, op->type == "tile" ? "reps" : "perm");
      if (has_trait(*op, kRearranges)) {
        traced = op->type == "tile" ? tile(traced, dims(order)) : transpose(traced, order);
      }
      traced = reshape(traced, dims(graph_.result_shape(*op)));
    }
    const Var expected =
        reshape(tile(unsqueeze(positions, 2), {1, 1, result[1] / source[1], 1, 1}), dims(result));
    return traced.constant() &&
           traced.constant() == (is_swapped ? swap_axes(expected, 2, 3) : expected).constant();
  }

  const Graph& graph_;
  std::map<std::vector<Shape>, bool> known_;
};

/// Stacks the heads of each group as rows, so that the keys or values need no repeating.
Replacement grouped(Builder& builder, const Graph& graph, HeadTracer& tracer, const Op& op) {
  if (op.type != "matmul" || graph.integer(op, "transpose_x", 0) != 0 ||
      !builder[op.outputs.at(0)].type().is_static()) {
    return std::nullopt;
  }
  const Var x = operand(builder, op, "x");
  const Var y = operand(builder, op, "y");
  const auto shared = x.rank() == 4 && y.rank() == 4 && x.shape()[1] == y.shape()[1]
                          ? tracer.shared_heads(y.id())
                          : std::nullopt;
  if (!shared) {
    return std::nullopt;
  }
  // Often the tensor from before it was given an axis to repeat along.
  const Op* raising = graph.uses.producer(shared->id);
  const bool is_raised = raising != nullptr && has_trait(*raising, kReshapes);
  const Var heads = reshape(is_raised ? operand(builder, *raising, "x") : builder[shared->id],
                            dims(shared->shape));
  const Var rows = reshape(x, {size(x, 0), size(heads, 1), -1, size(x, 3)});
  const Var result =
      matrix_product(rows, heads, shared->is_swapped != (graph.integer(op, "transpose_y", 0) != 0));
  return Vars{reshape(result, sizes(builder[op.outputs[0]]))};
}

std::string apply_grouping(const RepairContext& context) {
  Function& function = context.edit();
  const Graph graph(function);
  HeadTracer tracer(graph);
  return done_to(
      rewrite(function,
              [&](Builder& builder, const Op& op) { return grouped(builder, graph, tracer, op); }),
      "multiplied by shared keys and values without repeating them");
}

}  // namespace

Rule tiled_heads() {
  return {
      .id = "tiled-heads",
      .title = "Keys and values are copied for each query head",
      .explanation =
          "Grouped-query attention written with `repeat_interleave` copies the whole cache "
          "through a rank-5 tensor on every call. Removing that, and decomposing attention, made "
          "ExecuTorch's static Llama 10 to 15% faster.",
      .remedy =
          "Fold the query heads of a group into the axis of rows, and multiply by the keys as "
          "they are.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/pull/16144", sources::kStaticLlama},
      .check = check_tiled_heads,
      .repairs = {{.purpose = Repair::Purpose::Speed,
                   .stage = Repair::Stage::Speed,
                   .apply = apply_grouping}},
  };
}

}  // namespace aneroid::rules
