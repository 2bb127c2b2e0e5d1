#include "passes/split_layer.h"

#include <algorithm>
#include <numeric>

#include "rewrite/stored_weight.h"

namespace aneroid::passes {
namespace {

/// How the outputs of one layer are cut.
class LayerCuts {
 public:
  LayerCuts(Builder& builder, const Graph& graph, const Op& op, int64_t count)
      : parameter(op.type == "matmul" ? "y" : "weight"),
        whole_(operand(builder, op, parameter)),
        is_by_columns_(op.type == "matmul" && graph.integer(op, "transpose_y", 0) == 0),
        weight_(StoredWeight::find(graph.function, graph.uses, whole_.id())) {
    bias = op.input("bias") ? StoredWeight::find(graph.function, graph.uses, *op.input("bias"))
                            : std::nullopt;
    if (!weight_ || (is_by_columns_ && !whole_.constant()) || (op.input("bias") && !bias)) {
      return;
    }
    // Whole rows of the Neural Engine's memory, and whole blocks of scales.
    const int64_t step =
        std::lcm(std::lcm(int64_t{32}, weight_->row_step()), bias ? bias->row_step() : 1);
    const int64_t outputs = whole_.shape().at(is_by_columns_ ? 1 : 0);
    const auto width = static_cast<int64_t>(align_up((outputs + count - 1) / count, step));
    for (int64_t begin = 0; begin < outputs; begin += width) {
      ranges.emplace_back(begin, std::min(begin + width, outputs));
    }
  }

  Var weight(int64_t begin, int64_t end, WeightPieces& made) const {
    if (is_by_columns_) {
      return slice(whole_, 1, begin, end);
    }
    const std::tuple key(whole_.id(), begin, end);
    if (!made.contains(key)) {
      made.emplace(key, weight_->rows(begin, end).emit(whole_.builder()));
    }
    return made.at(key);
  }

  std::string_view parameter;
  std::optional<StoredWeight> bias;
  /// Empty if it cannot be cut.
  std::vector<std::pair<int64_t, int64_t>> ranges;

 private:
  Var whole_;
  bool is_by_columns_;
  std::optional<StoredWeight> weight_;
};

}  // namespace

Vars split_outputs(Builder& builder, const Graph& graph, const Op& op, int64_t count,
                   WeightPieces* made) {
  const LayerCuts cuts(builder, graph, op, count);
  WeightPieces own;
  Vars pieces;
  for (const auto& [begin, end] : cuts.ranges) {
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments,
                 {cuts.parameter, cuts.weight(begin, end, made != nullptr ? *made : own)});
    if (cuts.bias) {
      set_argument(arguments, {"bias", cuts.bias->rows(begin, end).emit(builder)});
    }
    pieces.push_back(builder.op(op.type, arguments));
  }
  return pieces;
}

Replacement split_lookup(Builder& builder, const Graph& graph, const Op& lookup, const Op& layer,
                         int64_t count, WeightPieces& made) {
  const LayerCuts cuts(builder, graph, layer, count);
  // Before iOS 17, a negative index counts from the end.
  if (cuts.ranges.size() < 2 || graph.function.opset() < Opset::Ios17 ||
      graph.integer(lookup, "axis", 0) != 0 || graph.integer(lookup, "batch_dims", 0) != 0) {
    return std::nullopt;
  }
  const Var indices = cast(operand(builder, lookup, "indices"), DType::I32);
  std::optional<Var> rows;
  for (const auto& [begin, end] : cuts.ranges) {
    const Var offset = indices - static_cast<double>(begin);
    // An index outside the whole table stays outside the first piece or the last.
    Var inside = begin > 0 ? maximum(offset, 0.0) : offset;
    inside = end < cuts.ranges.back().second ? minimum(inside, static_cast<double>(end - begin - 1))
                                             : inside;
    std::vector<Given> arguments = arguments_of(builder, lookup);
    set_argument(arguments, {"x", cuts.weight(begin, end, made)});
    set_argument(arguments, {"indices", inside});
    const Var own = builder.op(lookup.type, arguments);
    rows = rows ? where(unsqueeze(less(offset, 0.0), -1), *rows, own) : own;
  }
  return Vars{*rows};
}

}  // namespace aneroid::passes
