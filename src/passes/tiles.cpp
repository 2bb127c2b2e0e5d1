#include "passes/tiles.h"

#include <algorithm>
#include <numeric>

#include "ops/convolution.h"
#include "ops/slicing.h"

namespace aneroid::passes {
namespace {

/// The part of `wanted` that lies in `within`, counted from the start of that.
Stretch overlap(Stretch wanted, Stretch within) {
  return {std::max(wanted.begin, within.begin) - within.begin,
          std::min(wanted.end, within.end) - within.begin};
}

int64_t count_after(const Shape& shape, int axis) {
  return static_cast<int64_t>(Graph::product(shape, axis + 1));
}

class OpCutter {
 public:
  OpCutter(Builder& builder, const Graph& graph, const Tiles& tiles, const Op& op, int axis,
           int64_t limit)
      : builder_(builder),
        graph_(graph),
        tiles_(tiles),
        op_(op),
        result_(graph.result_shape(op)),
        rank_(static_cast<int>(result_.size())),
        axis_(axis),
        limit_(limit) {}

  std::optional<Cut> cut() const {
    if (has_trait(op_, kElementwise)) {
      return independent(broadcast_axes());
    }
    if (has_trait(op_, kReshapes)) {
      return reshaping();
    }
    if (is_one_of(op_, {"conv", "conv_transpose", "max_pool", "avg_pool"}) && axis_ >= 2) {
      return windowed();
    }
    if (is_one_of(op_, {"slice_by_index", "slice_by_size"})) {
      return slicing();
    }
    if (op_.type == "concat" && worked_axes(graph_, op_) == Ints{axis_}) {
      return joining();
    }
    if (op_.type == "pad") {
      return padding();
    }
    if (op_.type == "upsample_nearest_neighbor" && axis_ >= rank_ - 2) {
      return repeating();
    }
    const Axes axes = op_.type == "matmul" ? product_axes() : passing_axes();
    return axes.empty() ? std::nullopt : std::optional(independent(axes));
  }

 private:
  using Axes = std::map<std::string, int, std::less<>>;

  Var argument(std::string_view name) const { return operand(builder_, op_, name); }

  /// The op again, with some other arguments.
  Var again(const std::vector<Given>& changed) const {
    std::vector<Given> arguments = arguments_of(builder_, op_);
    std::ranges::for_each(changed, [&](const Given& given) { set_argument(arguments, given); });
    return builder_.op(op_.type, arguments);
  }

  /// Where each place of the result needs only the same place of the arguments.
  Cut independent(const Axes& axes) const {
    return {axes, limit_, 1, [*this, axes](Stretch stretch) {
              std::vector<Given> parts;
              for (const auto& [name, axis] : axes) {
                Vars values;
                for (const ValueId id : op_.arguments(name)) {
                  values.push_back(tiles_.part(builder_[id], axis, stretch));
                }
                parts.emplace_back(name, values);
              }
              return again(parts);
            }};
  }

  Axes broadcast_axes() const {
    Axes axes;
    for (const Argument& given : op_.inputs) {
      const Shape& shape = graph_.shape(given.values.at(0));
      if (Graph::from_end(shape, rank_ - axis_) > 1) {
        axes[given.name] = axis_ - rank_ + static_cast<int>(shape.size());
      }
    }
    return axes;
  }

  Axes product_axes() const {
    const auto rank_of = [&](std::string_view name) { return argument(name).rank(); };
    if (rank_of("x") < 2 || rank_of("y") < 2) {
      return {};
    }
    if (axis_ < rank_ - 2) {
      return broadcast_axes();
    }
    const bool is_row = axis_ == rank_ - 2;
    const std::string name = is_row ? "x" : "y";
    const bool is_turned = graph_.integer(op_, "transpose_" + name, 0) != 0;
    return {{name, rank_of(name) - (is_row == is_turned ? 1 : 2)}};
  }

  /// For an op that leaves the axis alone, where that is in its data; else nothing.
  Axes passing_axes() const {
    if (op_.type == "transpose") {
      return {{"x", axis_in(graph_.integers(op_, "perm").at(axis_), rank_)}};
    }
    if (op_.type == "gather") {
      return gathered_axes();
    }
    if (op_.type == "resample") {
      return axis_ >= 2 ? Axes{{"coordinates", axis_ - 1}} : Axes();
    }
    if (op_.input("axis") || op_.input("axes")) {
      return axes_beside_work();
    }
    const bool is_batch =
        axis_ == 0 && is_one_of(op_, {"conv", "max_pool", "avg_pool", "instance_norm"});
    const bool passes = is_batch || (op_.type == "linear" && axis_ < rank_ - 1) ||
                        (op_.type == "batch_norm" && axis_ != 1) ||
                        (op_.type == "tile" && graph_.shape(op_, "x").at(axis_) == result_[axis_]);
    return passes ? Axes{{"x", axis_}} : Axes();
  }

  Axes gathered_axes() const {
    const auto first = static_cast<int>(worked_axes(graph_, op_)[0]);
    const int count = argument("indices").rank();
    if (graph_.integer(op_, "batch_dims", 0) != 0) {
      return {};
    }
    if (axis_ >= first && axis_ < first + count) {
      return {{"indices", axis_ - first}};
    }
    return {{"x", axis_ < first ? axis_ : axis_ - count + 1}};
  }

  Axes axes_beside_work() const {
    if (!has_trait(op_, kReduces) &&
        !is_one_of(op_, {"softmax", "layer_norm", "concat", "reverse", "cumsum"})) {
      return {};
    }
    const std::string name = op_.type == "concat" ? "values" : "x";
    const Ints worked = worked_axes(graph_, op_);
    Ints others = iota(0, argument(name).rank());
    const bool drops_axes = std::ssize(others) > rank_;
    std::erase_if(others, [&](int64_t axis) { return std::ranges::count(worked, axis) > 0; });
    if (drops_axes) {
      return {{name, static_cast<int>(others.at(axis_))}};
    }
    return std::ranges::count(others, axis_) > 0 ? Axes{{name, axis_}} : Axes();
  }

  /// Two axes with as many elements before them start at the same places in memory.
  std::optional<Cut> reshaping() const {
    const Shape source = graph_.shape(op_, "x");
    const int64_t step = count_after(result_, axis_);
    for (int axis = 0; axis < std::ssize(source); ++axis) {
      const int64_t own_step = count_after(source, axis);
      if (source[axis] > 1 && source[axis] * own_step == result_[axis_] * step) {
        const auto compute = [=, *this](Stretch stretch) {
          Shape shape = result_;
          shape[axis_] = stretch.length();
          const Stretch needed{stretch.begin * step / own_step, stretch.end * step / own_step};
          return reshape(tiles_.part(argument("x"), axis, needed), dims(shape));
        };
        return Cut{{{"x", axis}},
                   std::min(limit_, limit_ * own_step / step),
                   std::lcm(step, own_step) / step,
                   compute};
      }
    }
    return std::nullopt;
  }

  std::optional<Cut> slicing() const {
    const Var x = argument("x");
    const ops::View whole = ops::View::of(x.shape());
    const ops::View view = ops::sliced_view(OpCall(graph_.function, op_));
    const auto is_backwards = [](int64_t stride) { return stride <= 0; };
    // A slice of what is whole has to read it whole anyway.
    if ((!tiles_.has(x.id()) && result_[axis_] <= limit_) || x.rank() != rank_ ||
        std::ranges::any_of(view.strides, is_backwards)) {
      return std::nullopt;
    }
    const auto first = [=](int axis) {
      return view.offset / whole.strides[axis] % whole.shape[axis];
    };
    const auto step = [=](int axis) {
      return view.shape[axis] == 1 ? 1 : view.strides[axis] / whole.strides[axis];
    };
    const auto compute = [=, *this](Stretch stretch) {
      Var part = tiles_.part(x, axis_,
                             {first(axis_) + stretch.begin * step(axis_),
                              first(axis_) + (stretch.end - 1) * step(axis_) + 1});
      for (int axis = 0; axis < rank_; ++axis) {
        const int64_t end = first(axis) + (view.shape[axis] - 1) * step(axis) + 1;
        part = axis == axis_ ? slice(part, axis, 0, INT64_MAX, step(axis))
                             : slice(part, axis, first(axis), end, step(axis));
      }
      return part;
    };
    return Cut{{{"x", axis_}}, limit_ / step(axis_), 1, compute};
  }

  std::optional<Cut> joining() const {
    if (graph_.integer(op_, "interleave", 0) != 0) {
      return std::nullopt;
    }
    return Cut{{{"values", axis_}}, limit_, 1, [*this](Stretch stretch) {
                 Vars parts;
                 Stretch place;
                 for (const ValueId id : op_.arguments("values")) {
                   place = {place.end, place.end + graph_.shape(id)[axis_]};
                   if (const Stretch own = overlap(stretch, place); own.length() > 0) {
                     parts.push_back(tiles_.part(builder_[id], axis_, own));
                   }
                 }
                 return concat(parts, axis_);
               }};
  }

  /// Only the first and the last piece are padded along the axis, whatever the mode.
  std::optional<Cut> padding() const {
    const Ints amounts = graph_.integers(op_, "pad");
    const int64_t at = std::ssize(amounts) - int64_t{2} * (rank_ - axis_);
    if (at < 0) {
      return amounts.empty() ? std::nullopt : std::optional(independent({{"x", axis_}}));
    }
    // Pieces are at least a quarter of the limit long, so those two then hold what they reflect.
    if (std::max(amounts[at], amounts[at + 1]) > limit_ / 16) {
      return std::nullopt;
    }
    return Cut{{{"x", axis_}}, limit_, 1, [=, *this](Stretch stretch) {
                 const Stretch data{amounts[at], result_[axis_] - amounts[at + 1]};
                 Ints own = amounts;
                 own[at] = stretch.begin == 0 ? own[at] : 0;
                 own[at + 1] = stretch.end == result_[axis_] ? own[at + 1] : 0;
                 return again({{"x", tiles_.part(argument("x"), axis_, overlap(stretch, data))},
                               {"pad", own}});
               }};
  }

  std::optional<Cut> repeating() const {
    const int64_t length = graph_.shape(op_, "x").at(axis_);
    const int64_t factor = result_[axis_] / length;
    const Tensor* given = graph_.function.constant(
        op_, axis_ == rank_ - 1 ? "scale_factor_width" : "scale_factor_height");
    if (given != nullptr && given->to_reals()[0] != static_cast<double>(factor)) {
      return std::nullopt;
    }
    return Cut{{{"x", axis_}}, limit_, factor, [=, *this](Stretch stretch) {
                 const Stretch needed{stretch.begin / factor, stretch.end / factor};
                 return again({{"x", tiles_.part(argument("x"), axis_, needed)}});
               }};
  }

  std::optional<Cut> windowed() const {
    const std::vector<ops::Window> windows = ops::windows_of(OpCall(graph_.function, op_));
    const ops::Window& w = windows.at(axis_ - 2);
    const int64_t span = (w.kernel - 1) * w.dilation + 1;
    if (graph_.integer(op_, "ceil_mode", 0) != 0 || 4 * span > limit_) {
      return std::nullopt;
    }
    if (op_.type != "conv_transpose") {
      return Cut{{{"x", axis_}}, (limit_ - span) / w.stride + 1, 1, [=, *this](Stretch stretch) {
                   return slid_over(windows, stretch);
                 }};
    }
    // Every place of the result must be one that some tap reaches.
    if (span < w.stride || w.pad_before + w.output > (w.input - 1) * w.stride + span) {
      return std::nullopt;
    }
    return Cut{{{"x", axis_}}, limit_ - 2 * (span + w.stride), 1, [=, *this](Stretch stretch) {
                 return spread_over(windows, stretch);
               }};
  }

  /// The arguments that pad as `windows` do, but by `before` and `after` along the axis.
  std::vector<Given> padded(const std::vector<ops::Window>& windows, int64_t before,
                            int64_t after) const {
    Ints amounts;
    for (int axis = 2; axis < rank_; ++axis) {
      amounts.push_back(axis == axis_ ? before : windows[axis - 2].pad_before);
      amounts.push_back(axis == axis_ ? after : windows[axis - 2].pad_after);
    }
    return {{"pad_type", "custom"}, {"pad", amounts}};
  }

  Var slid_over(const std::vector<ops::Window>& windows, Stretch stretch) const {
    const ops::Window& w = windows[axis_ - 2];
    const Stretch read{
        stretch.begin * w.stride - w.pad_before,
        (stretch.end - 1) * w.stride + (w.kernel - 1) * w.dilation + 1 - w.pad_before};
    const Stretch inside = overlap(read, {0, w.input});
    std::vector<Given> changed = padded(windows, inside.begin - read.begin, read.end - inside.end);
    changed.emplace_back("x", tiles_.part(argument("x"), axis_, inside));
    return again(changed);
  }

  Var spread_over(const std::vector<ops::Window>& windows, Stretch stretch) const {
    const ops::Window& w = windows[axis_ - 2];
    const int64_t span = (w.kernel - 1) * w.dilation + 1;
    const Stretch wanted{stretch.begin + w.pad_before, stretch.end + w.pad_before};
    const Stretch read{std::max<int64_t>(wanted.begin - span + w.stride, 0) / w.stride,
                       std::min((wanted.end - 1) / w.stride + 1, w.input)};
    std::vector<Given> changed = padded(windows, 0, 0);
    changed.emplace_back("x", tiles_.part(argument("x"), axis_, read));
    if (op_.input("output_shape")) {
      Shape shape = result_;
      shape[axis_] = (read.length() - 1) * w.stride + span;
      changed.emplace_back("output_shape", shape);
    }
    return narrow(again(changed), axis_, wanted.begin - read.begin * w.stride, stretch.length());
  }

  Builder& builder_;
  const Graph& graph_;
  const Tiles& tiles_;
  const Op& op_;
  Shape result_;
  int rank_;
  int axis_;
  int64_t limit_;
};

}  // namespace

std::vector<Stretch> even_stretches(int64_t length, int64_t longest, int64_t unit) {
  const int64_t units = length / unit;
  const int64_t most = longest / unit;
  const int64_t count = most == 0 ? 0 : (units + most - 1) / most;
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < count && count <= kMostTiles; ++i) {
    stretches.push_back({units * i / count * unit, units * (i + 1) / count * unit});
  }
  return stretches;
}

std::vector<Stretch> Tiles::stretches(Var whole, int axis) const {
  std::vector<Stretch> places;
  const auto found = tiled_.find(whole.id());
  if (found != tiled_.end() && found->second.first == axis) {
    for (const Var piece : found->second.second) {
      const int64_t begin = places.empty() ? 0 : places.back().end;
      places.push_back({begin, begin + piece.shape()[axis]});
    }
  }
  return places;
}

Var Tiles::part(Var whole, int axis, Stretch stretch) const {
  const std::vector<Stretch> places = stretches(whole, axis);
  if (places.empty()) {
    return slice(whole, axis, stretch.begin, stretch.end);
  }
  Vars parts;
  for (size_t i = 0; i < places.size(); ++i) {
    if (const Stretch own = overlap(stretch, places[i]); own.length() > 0) {
      parts.push_back(slice(tiled_.at(whole.id()).second[i], axis, own.begin, own.end));
    }
  }
  return concat(parts, axis);
}

std::optional<Cut> cut_along(Builder& builder, const Graph& graph, const Tiles& tiles, const Op& op,
                             int axis, int64_t limit) {
  return OpCutter(builder, graph, tiles, op, axis, limit).cut();
}

Ints worked_axes(const Graph& graph, const Op& op) {
  const auto rank = static_cast<int>(graph.shape(op, op.input("x") ? "x" : "values").size());
  Ints axes = graph.integers(op, op.input("axes") ? "axes" : "axis");
  if (!op.input("axes") && !op.input("axis")) {
    axes = op.type == "softmax" ? Ints{-1} : (op.type == "gather" ? Ints{0} : iota(0, rank));
  }
  std::ranges::transform(axes, axes.begin(), [&](int64_t axis) { return axis_in(axis, rank); });
  return axes;
}

}  // namespace aneroid::passes
