// An op with an axis past the Neural Engine's limit is done a piece at a time. The pieces pass from
// op to op, so the long tensor is made only where something that cannot be tiled reads it.
#include <algorithm>

#include "ane/support.h"
#include "passes/passes.h"
#include "passes/tiles.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

template <typename Make>
Vars each_of(const Vars& pieces, Make make) {
  Vars made;
  std::ranges::transform(pieces, std::back_inserter(made), make);
  return made;
}

Var combined(std::string_view type, const Vars& parts) {
  Var total = parts.at(0);
  for (const Var part : std::span(parts).subspan(1)) {
    total = binary(type, total, part);
  }
  return total;
}

/// The reduction `type` of the tensor that `pieces` make along `axis`. `axes` includes that.
Var reduced(std::string_view type, const Vars& pieces, int axis, const Ints& axes) {
  double length = 0;
  std::ranges::for_each(pieces,
                        [&](Var piece) { length += static_cast<double>(piece.shape()[axis]); });
  const Vars parts = each_of(pieces, [&](Var piece) {
    const Var part = reduce(type, piece, axes);
    return type == "reduce_mean" ? part * (static_cast<double>(piece.shape()[axis]) / length)
                                 : part;
  });
  // Each of these gives the same when it is applied to its own partial results.
  const bool is_sum = type == "reduce_mean" || type == "reduce_sum_square";
  return reduce(is_sum ? "reduce_sum" : type, concat(parts, axis), {axis});
}

Vars softmax_of(const Vars& pieces, int axis) {
  const Var top = reduced("reduce_max", pieces, axis, {axis});
  // The sum could pass fp16's range, so it is of values that are scaled down.
  constexpr double kShrink = 0x1p-6;
  const Vars powers = each_of(pieces, [&](Var piece) { return exp(piece - top); });
  const Var total = reduced(
      "reduce_sum", each_of(powers, [](Var power) { return power * kShrink; }), axis, {axis});
  return each_of(powers, [&](Var power) { return power / total * kShrink; });
}

Vars standardized(const Vars& pieces, int axis, const Ints& axes, double epsilon) {
  const Var mean = reduced("reduce_mean", pieces, axis, axes);
  const Vars centred = each_of(pieces, [&](Var piece) { return piece - mean; });
  const Var scale = combined(
      "maximum", each_of(centred, [&](Var piece) { return overflow_scale(piece, axes, epsilon); }));
  const Vars scaled = each_of(centred, [&](Var piece) { return piece / scale; });
  const Var floor = std::sqrt(epsilon) / scale;
  const Var variance =
      reduced("reduce_mean", each_of(scaled, [](Var piece) { return piece * piece; }), axis, axes);
  const Var factor = rsqrt(variance + floor * floor);
  return each_of(scaled, [&](Var piece) { return piece * factor; });
}

class Tiling {
 public:
  Tiling(const Function& function, const Target& target) : graph_(function), target_(target) {}

  Replacement replace(Builder& builder, const Op& op) {
    if (!is_too_long(op)) {
      return std::nullopt;
    }
    const Shape result = graph_.result_shape(op);
    for (int axis = 0; axis < std::ssize(result); ++axis) {
      const std::optional<Cut> cut =
          result[axis] > 1 || op.type.starts_with("slice")
              ? cut_along(builder, graph_, tiles_, op, axis, limit_for(op))
              : std::nullopt;
      if (cut && shortens_all(op, *cut, axis)) {
        Vars pieces;
        std::ranges::transform(stretches_for(builder, op, *cut, axis), std::back_inserter(pieces),
                               cut->compute);
        return joined_result(op, axis, pieces);
      }
    }
    return is_one_of(op, {"linear", "matmul"}) ? product_in_parts(builder, op)
                                               : across_tiles(builder, op);
  }

 private:
  bool is_too_long(const Op& op) const {
    bool is_static = op.outputs.size() == 1 && !op.is_constant() &&
                     graph_.function[op.outputs[0]].type.is_static();
    for_each_operand(op, [&](ValueId id) { is_static &= graph_.function[id].type.is_static(); });
    const Obstacle obstacle = is_static ? support_of(graph_, op, target_).obstacle : Obstacle::None;
    return obstacle == Obstacle::Extent || obstacle == Obstacle::PaddedWidth;
  }

  /// The least of the limits that any axis of the op's tensors has.
  int64_t limit_for(const Op& op) const {
    size_t rank = graph_.result_shape(op).size();
    for_each_operand(op, [&](ValueId id) { rank = std::max(rank, graph_.shape(id).size()); });
    return rank < 5 ? extent_limit(*target_.chip, 4, -1) : extent_limit(*target_.chip, 5, -3);
  }

  /// The axes of `id` that pass their limit.
  Ints long_axes(ValueId id) const {
    const Shape& shape = graph_.shape(id);
    const auto rank = static_cast<int>(shape.size());
    Ints axes = iota(0, graph_.uses.is_constant(id) ? 0 : rank);
    std::erase_if(axes, [&](int64_t axis) {
      return shape[axis] <= extent_limit(*target_.chip, rank, static_cast<int>(axis));
    });
    return axes;
  }

  bool shortens_all(const Op& op, const Cut& cut, int axis) const {
    bool has_long = graph_.result_shape(op)[axis] > cut.longest;
    bool are_cut = true;
    const auto look = [&](ValueId id, int along) {
      const Ints axes = long_axes(id);
      has_long |= !axes.empty();
      are_cut &= axes.empty() || axes == Ints{along};
    };
    look(op.outputs[0], axis);
    for (const Argument& argument : op.inputs) {
      const auto found = cut.axes.find(argument.name);
      for (const ValueId id : argument.values) {
        look(id, found == cut.axes.end() ? -1 : found->second);
      }
    }
    return has_long && are_cut;
  }

  /// Those of an argument where they will do, since its pieces can then be read as they are.
  std::vector<Stretch> stretches_for(Builder& builder, const Op& op, const Cut& cut,
                                     int axis) const {
    const int64_t length = graph_.result_shape(op)[axis];
    const auto suits = [&](Stretch own) {
      return own.length() <= cut.longest && own.length() % cut.unit == 0;
    };
    for (const auto& [name, along] : cut.axes) {
      std::vector<Stretch> own = tiles_.stretches(operand(builder, op, name), along);
      if (!own.empty() && own.back().end == length && std::ranges::all_of(own, suits)) {
        return own;
      }
    }
    return even_stretches(length, cut.longest, cut.unit);
  }

  Replacement joined_result(const Op& op, int axis, const Vars& pieces) {
    if (pieces.size() > 1) {
      tiles_.add(op.outputs[0], axis, pieces);
    }
    return pieces.empty() ? std::nullopt : Replacement(Vars{concat(pieces, axis)});
  }

  std::vector<Stretch> stretches_of(Var x, int axis, int64_t longest) const {
    const std::vector<Stretch> own = tiles_.stretches(x, axis);
    const auto fits = [&](Stretch stretch) { return stretch.length() <= longest; };
    return !own.empty() && std::ranges::all_of(own, fits)
               ? own
               : even_stretches(x.shape()[axis], longest);
  }

  /// An op that mixes along the long axis, from what each piece contributes.
  Replacement across_tiles(Builder& builder, const Op& op) {
    const Ints lengthy = op.input("x") ? long_axes(*op.input("x")) : Ints();
    const bool is_reduction =
        is_one_of(op, {"reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_l1_norm",
                       "reduce_l2_norm", "reduce_sum_square", "reduce_log_sum_exp"});
    if (lengthy.size() != 1 ||
        (!is_reduction && !is_one_of(op, {"softmax", "layer_norm", "instance_norm"}))) {
      return std::nullopt;
    }
    const Var x = operand(builder, op, "x");
    const auto axis = static_cast<int>(lengthy[0]);
    const Ints axes = op.type == "instance_norm" ? iota(2, x.rank()) : worked_axes(graph_, op);
    const std::vector<Stretch> stretches = stretches_of(x, axis, limit_for(op));
    if (stretches.empty() || std::ranges::count(axes, axis) == 0) {
      return std::nullopt;
    }
    Vars pieces;
    std::ranges::transform(stretches, std::back_inserter(pieces),
                           [&](Stretch stretch) { return tiles_.part(x, axis, stretch); });
    if (is_reduction) {
      const Dims result = dims(graph_.result_shape(op));
      return Vars{reshape(reduced(op.type, pieces, axis, axes), result)};
    }
    if (op.type == "softmax") {
      return joined_result(op, axis, softmax_of(pieces, axis));
    }
    const Tensor* epsilon = graph_.function.constant(op, "epsilon");
    pieces = standardized(pieces, axis, axes, epsilon != nullptr ? epsilon->to_reals()[0] : 1e-5);
    for (size_t i = 0; i < pieces.size(); ++i) {
      pieces[i] = with_affine(op, pieces[i], axes, axis, stretches[i]);
    }
    return joined_result(op, axis, pieces);
  }

  /// Applies a norm's `gamma` and `beta` to the `stretch` of its result that `piece` is.
  Var with_affine(const Op& op, Var piece, const Ints& axes, int axis, Stretch stretch) const {
    const bool is_by_channel = op.type == "instance_norm";
    Shape shape(piece.rank(), 1);
    for (const int64_t own : is_by_channel ? Ints{1} : axes) {
      shape[own] = graph_.result_shape(op)[own];
    }
    for (const auto& [name, type] : {std::pair{"gamma", "mul"}, {"beta", "add"}}) {
      if (op.input(name)) {
        const Var all = reshape(operand(piece.builder(), op, name), dims(shape));
        piece = binary(type, piece, is_by_channel ? all : tiles_.part(all, axis, stretch));
      }
    }
    return piece;
  }

  /// A product that sums over too many terms, as a sum of products.
  Replacement product_in_parts(Builder& builder, const Op& op) const {
    const bool is_linear = op.type == "linear";
    const Var x = operand(builder, op, "x");
    const Var y = operand(builder, op, is_linear ? "weight" : "y");
    const int64_t limit = contraction_limit(*target_.chip);
    // Slices of a compressed weight would be made at run time.
    const bool is_decoded = graph_.uses.is_constant(y.id()) && !y.constant();
    if (graph_.contraction(op) <= static_cast<double>(limit) || y.rank() < 2 || is_decoded) {
      return std::nullopt;
    }
    const auto is_turned = [&](std::string_view name) { return graph_.integer(op, name, 0) != 0; };
    const int x_axis = x.rank() - (is_turned("transpose_x") && x.rank() > 1 ? 2 : 1);
    const int y_axis = y.rank() - (is_linear || is_turned("transpose_y") ? 1 : 2);
    Vars parts;
    for (const Stretch stretch : stretches_of(x, x_axis, limit)) {
      std::vector<Given> arguments = arguments_of(builder, op);
      set_argument(arguments, {"x", tiles_.part(x, x_axis, stretch)});
      set_argument(arguments, {is_linear ? "weight" : "y", tiles_.part(y, y_axis, stretch)});
      if (is_linear && !parts.empty()) {
        set_argument(arguments, {"bias", Tensor::zeros(x.dtype(), {y.shape()[0]})});
      }
      parts.push_back(builder.op(op.type, arguments));
    }
    return parts.empty() ? std::nullopt : Replacement(Vars{combined("add", parts)});
  }

  Graph graph_;
  const Target& target_;
  Tiles tiles_;
};

}  // namespace

int tile_axes(Function& function, const Target& target) {
  Tiling tiling(function, target);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return tiling.replace(builder, op); });
}

}  // namespace aneroid::passes
