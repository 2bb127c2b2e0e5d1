// Attention whose scores do not fit on the chip is done for a few heads, or a few rows of one head,
// at a time. Apple's own transformers for the Neural Engine do so (apple/ml-ane-transformers, and
// SPLIT_EINSUM_V2 in apple/ml-stable-diffusion).
#include <algorithm>
#include <array>
#include <map>

#include "ane/support.h"
#include "passes/passes.h"
#include "passes/tiles.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

/// The ops from the product that makes the scores to `last`, which uses them. None unless it is
/// attention, and nothing else reads its scores.
std::vector<const Op*> attention_ending_in(const Graph& graph, const Op& last) {
  if (last.type != "matmul" || !graph.function[last.outputs[0]].type.is_static()) {
    return {};
  }
  const Shape& scores = graph.shape(last, "x");
  const auto is_link = [&](ValueId id) {
    const Op* op = graph.uses.producer(id);
    return op != nullptr && graph.function[id].type.shape == scores &&
           !graph.uses.is_returned(id) && graph.uses.users(id).size() == 1 &&
           (has_trait(*op, kElementwise) || op->type == "matmul" ||
            (op->type == "softmax" && worked_axes(graph, *op) == Ints{std::ssize(scores) - 1}));
  };
  std::vector<const Op*> chain = {&last};
  while (chain.size() == 1 || chain.back()->type != "matmul") {
    const std::array<std::string_view, 3> names = {"x", "b", "a"};
    const auto* name = std::ranges::find_if(names, [&](std::string_view own) {
      return chain.back()->input(own) && is_link(*chain.back()->input(own));
    });
    if (name == names.end()) {
      return {};
    }
    chain.push_back(graph.uses.producer(*chain.back()->input(*name)));
  }
  std::ranges::reverse(chain);
  const auto is_plain_product = [&](const Op* op) {
    return graph.integer(*op, "transpose_x", 0) == 0 && graph.shape(*op, "y").size() > 2 &&
           graph.function[*op->input("x")].type.is_static() && graph.shape(*op, "x").size() > 2;
  };
  const bool is_attention =
      std::ranges::count(chain, "softmax", &Op::type) == 1 && is_plain_product(chain.front()) &&
      is_plain_product(&last) &&
      Graph::from_end(graph.result_shape(last), 3) == Graph::from_end(scores, 3);
  return is_attention ? chain : std::vector<const Op*>();
}

class Blocking {
 public:
  explicit Blocking(const Function& function) : graph_(function) {}

  Replacement replace(Builder& builder, const Op& last) {
    const std::vector<const Op*> chain = attention_ending_in(graph_, last);
    if (chain.empty()) {
      return std::nullopt;
    }
    const Shape scores = graph_.shape(last, "x");
    const int64_t rows = Graph::from_end(scores, 2);
    const auto fitting_rows = static_cast<int64_t>(
        kOnChipBytes / 2 /
        Graph::product({scores.begin() + (scores.size() > 3 ? 1 : 0), scores.end() - 3}) /
        static_cast<double>(scores.back()));
    const std::vector<Stretch> head_blocks =
        even_stretches(Graph::from_end(scores, 3), std::max<int64_t>(fitting_rows / rows, 1));
    const std::vector<Stretch> row_blocks = even_stretches(rows, fitting_rows);
    const auto count = static_cast<int64_t>(head_blocks.size() * row_blocks.size());
    if (count < 2 || count > std::min(kMostTiles, blocks_left_)) {
      return std::nullopt;
    }
    blocks_left_ -= count;
    Vars heads;
    for (const Stretch head : head_blocks) {
      Vars parts;
      for (const Stretch row : row_blocks) {
        parts.push_back(block_of(builder, chain, head, row));
      }
      heads.push_back(concat(parts, -2));
    }
    return Vars{concat(heads, -3)};
  }

 private:
  /// Each part is made once, so that layers go on sharing a mask.
  Var part_of(Var whole, int back, Stretch stretch) {
    if (Graph::from_end(whole.shape(), back) == 1) {
      return whole;
    }
    const std::tuple key(whole.id(), back, stretch.begin, stretch.end);
    if (!parts_.contains(key)) {
      parts_.emplace(key, slice(whole, -back, stretch.begin, stretch.end));
    }
    return parts_.at(key);
  }

  Var block_of(Builder& builder, const std::vector<const Op*>& chain, Stretch heads, Stretch rows) {
    std::optional<Var> carried;
    const Op* before = nullptr;
    for (const Op* op : chain) {
      std::vector<Given> arguments = arguments_of(builder, *op);
      for (Given& argument : arguments) {
        Var& value = argument.values.at(0);
        if (carried && value.id() == before->outputs[0]) {
          value = *carried;
        } else {
          // Every row meets all keys and all values.
          const bool has_rows = op->type != "matmul" || argument.name == "x";
          value = part_of(value, 3, heads);
          value = has_rows ? part_of(value, 2, rows) : value;
        }
      }
      carried = builder.op(op->type, arguments);
      before = op;
    }
    return carried.value();
  }

  Graph graph_;
  /// Apple finds blocks worth their time to compile for Stable Diffusion, but not for SDXL.
  int64_t blocks_left_ = 512;
  std::map<std::tuple<ValueId, int, int64_t, int64_t>, Var> parts_;
};

}  // namespace

int block_attention(Function& function) {
  Blocking blocking(function);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return blocking.replace(builder, op); });
}

}  // namespace aneroid::passes
