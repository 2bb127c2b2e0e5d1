
#include <algorithm>
#include <map>

#include "analysis/layers.h"
#include "ane/target.h"
#include "passes/boundary.h"
#include "passes/split_layer.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// A `linear`, an ungrouped `conv` or a `matmul` by a constant matrix, with too many outputs.
struct WideLayer {
  const Op* op = nullptr;
  ValueId weight{};
  /// The axis of the result that runs over the outputs.
  int axis = 0;
  int64_t outputs = 0;
  int64_t limit = 0;
};

/// Whether `op` applies the scales of the layer before it, as follows a palette.
bool scales_layer(const Function& function, const UseDef& uses, const Op& op) {
  const Op* before = op.type == "mul" && op.input("x") ? uses.producer(*op.input("x")) : nullptr;
  return before != nullptr && has_trait(*before, kLayer) && function.constant(op, "y") != nullptr;
}

std::vector<WideLayer> find_wide_layers(const Graph& graph, const Chip& chip) {
  std::vector<WideLayer> layers;
  for_each_op(graph.function.body, [&](const Op& op) {
    const std::optional<ValueId> weight = weight_of(graph, op);
    const Shape& result = graph.result_shape(op);
    const int rank = static_cast<int>(result.size());
    const bool is_conv = op.type == "conv" && rank > 2 && graph.integer(op, "groups", 1) == 1;
    const bool is_matmul =
        op.type == "matmul" && weight == op.input("y") && graph.shape(op, "y").size() == 2;
    if (!weight || rank == 0 || (op.type != "linear" && !is_conv && !is_matmul)) {
      return;
    }
    const int axis = is_conv ? 1 : rank - 1;
    const std::vector<const Op*>& users = graph.uses.users(op.outputs[0]);
    const bool is_scaled =
        rank > 2 && users.size() == 1 && scales_layer(graph.function, graph.uses, *users[0]);
    const int64_t limit =
        is_matmul || is_scaled ? extent_limit(chip, rank, axis) : channel_limit(chip);
    if (result[axis] > limit) {
      layers.push_back({&op, *weight, axis, result[axis], limit});
    }
  });
  return layers;
}

void check_extent_limit(Subject& subject) {
  const Ops ops = subject.blocked_by(Obstacle::Extent);
  if (ops.empty()) {
    return;
  }
  const Detour detour = detour_of(subject, ops);
  const Op& op = *detour.costliest;
  const std::vector<WideLayer> layers = find_wide_layers(subject.graph, *subject.target.chip);
  const auto layer = std::ranges::find(layers, &op, &WideLayer::op);
  const std::string cause =
      layer != layers.end()
          ? fmt::format(
                "{} has {} outputs; the Neural Engine takes at most {}, so it runs on the CPU.",
                subject.name(op), layer->outputs, layer->limit)
          : fmt::format("{} runs on the CPU: {}.", subject.name(op),
                        subject.forecast_of(op).support.reason);
  Finding& finding = report_detour(subject, ops, detour, cause);
  // Whatever the cost: a whole graph is reported to have failed to compile over one such axis.
  // Cutting an input up or joining an output is no such case: Qwen3 is recorded to run with 151936
  // logits cast on the CPU (FluidInference/mobius).
  const auto only_moves = [](const Op* own) { return has_trait(*own, kMovesData | kCasts); };
  if (detour.interruptions > 0 || !std::ranges::all_of(ops, only_moves)) {
    finding.severity = Severity::Warning;
  }
}

/// Within every chip's limit.
constexpr int64_t kWidestPiece = 16384;

/// Splits the layers, and then whatever follows them element by element, so that the join comes as
/// late as it can.
class Splitting {
 public:
  Splitting(const Function& function, const Chip& chip)
      : graph_(function), layers_(find_wide_layers(graph_, chip)) {}

  int layers_split() const { return layers_split_; }
  bool is_split(ValueId id) const { return pieces_.contains(id); }

  Replacement replace(Builder& builder, const Op& op) {
    Pieces pieces;
    if (const auto layer = std::ranges::find(layers_, &op, &WideLayer::op);
        layer != layers_.end()) {
      pieces = {ids_of(split_outputs(builder, graph_, op, pieces_of(*layer), &weights_)),
                layer->axis - builder[op.outputs[0]].rank()};
      layers_split_ += pieces.values.size() > 1 ? 1 : 0;
    } else if (const WideLayer* tied = layer_tied_to(op)) {
      return split_lookup(builder, graph_, op, *tied->op, pieces_of(*tied), weights_);
    } else if (op.input("x") && is_split(*op.input("x")) && op.outputs.size() == 1) {
      pieces = followed(builder, op, pieces_.at(*op.input("x")));
    }
    if (pieces.values.size() < 2) {
      return std::nullopt;
    }
    pieces_[op.outputs[0]] = pieces;
    Vars values;
    std::ranges::transform(pieces.values, std::back_inserter(values),
                           [&](ValueId id) { return builder[id]; });
    return Vars{concat(values, pieces.axis)};
  }

 private:
  struct Pieces {
    std::vector<ValueId> values;
    /// Counted from the end.
    int axis = -1;
  };

  static int64_t pieces_of(const WideLayer& layer) {
    return (layer.outputs + kWidestPiece - 1) / kWidestPiece;
  }

  /// The wide layer whose weight `op` looks rows up in, if there is one.
  const WideLayer* layer_tied_to(const Op& op) const {
    const auto layer = op.type == "gather" && op.input("x")
                           ? std::ranges::find(layers_, *op.input("x"), &WideLayer::weight)
                           : layers_.end();
    return layer != layers_.end() && layer->op->type == "linear" ? &*layer : nullptr;
  }

  Pieces followed(Builder& builder, const Op& op, const Pieces& input) const {
    const Type result = builder[op.outputs[0]].type();
    const bool keeps_rows =
        has_trait(op, kReshapes) && input.axis == -1 && result.is_static() &&
        Graph::from_end(result.shape, 1) == Graph::from_end(graph_.shape(op, "x"), 1);
    const bool is_elementwise =
        is_one_of(op, {"cast", "identity", "add", "sub", "mul", "real_div", "tanh", "sigmoid",
                       "relu", "gelu", "silu", "clip", "exp"});
    if (!keeps_rows && !(is_elementwise && result.shape == builder[*op.input("x")].shape())) {
      return {};
    }
    Pieces output{.axis = input.axis};
    int64_t begin = 0;
    for (const ValueId id : input.values) {
      const int64_t width = size(builder[id], input.axis).known();
      std::vector<Given> arguments = arguments_of(builder, op);
      set_argument(arguments, {"x", builder[id]});
      if (op.input("y") && Graph::from_end(graph_.shape(op, "y"), -input.axis) > 1) {
        set_argument(arguments, {"y", narrow(operand(builder, op, "y"), input.axis, begin, width)});
      }
      output.values.push_back(
          (keeps_rows ? reshape(builder[id],
                                joined(part(dims(result.shape), 0, result.rank() - 1), {width}))
                      : builder.op(op.type, arguments))
              .id());
      begin += width;
    }
    return output;
  }

  Graph graph_;
  std::vector<WideLayer> layers_;
  std::map<ValueId, Pieces> pieces_;
  WeightPieces weights_;
  int layers_split_ = 0;
};

template <bool kMustLeave>
std::string apply_split_wide_outputs(const RepairContext& context) {
  Function& function = context.edit();
  Splitting splitting(function, *context.target.chip);
  rewrite(function, [&](Builder& builder, const Op& op) { return splitting.replace(builder, op); });
  bool is_joined_by_host = false;
  for (const ValueId output : std::vector(function.body.outputs)) {
    is_joined_by_host |=
        splitting.is_split(output) && Boundary(context.model, context.site()).unjoin_output(output);
  }
  if (kMustLeave && !is_joined_by_host) {
    return "";
  }
  return done_to(splitting.layers_split(), is_joined_by_host
                                               ? "split wide layers into pieces that the host joins"
                                               : "split wide layers into pieces");
}

bool names_a_layer(const Model& model, const Finding& finding) {
  const Function& function = function_at(model, finding.site);
  const UseDef uses(function);
  bool names_layer = false;
  for_each_op(function.body, [&](const Op& op) {
    names_layer |= (has_trait(op, kLayer) || scales_layer(function, uses, op)) &&
                   std::ranges::binary_search(finding.ops, op.index);
  });
  return names_layer;
}

}  // namespace

Rule extent_limit() {
  return {
      .id = "extent-limit",
      .title = "An axis is longer than the Neural Engine takes",
      .explanation =
          "Channels are limited to 65536. Height and width are limited to 16384, or to 65536 from "
          "the A17 Pro and M4, and the axis that a product sums over to 16384 or 32768. An op "
          "past a limit runs on the CPU. The usual case is a vocabulary projection: that of Llama "
          "3.2 1B is the likely cause of 12 ms of CPU time in a 38 ms step on an iPhone 14 Pro, "
          "although Xcode priced it at 80 microseconds.",
      .remedy =
          "Split the long axis into pieces of at most 16384. Return the pieces separately, since "
          "a `concat` of them is past the limit again.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {"https://github.com/pytorch/executorch/issues/8445", sources::kDispatchStudy,
                  sources::kMobius, "https://github.com/ncdrone/rustane/issues/13"},
      .check = check_extent_limit,
      .repairs =
          {// With no long axis left, the graph is also safe from the reported failure to compile.
           {.stage = Repair::Stage::Boundary,
            .apply = apply_split_wide_outputs<true>,
            .moves_boundary = true,
            .suits = names_a_layer},
           // Here the pieces are joined inside, on the CPU.
           {.purpose = Repair::Purpose::Speed,
            .stage = Repair::Stage::Boundary,
            .apply = apply_split_wide_outputs<false>,
            .moves_boundary = true,
            .suits = names_a_layer},
           engine_forms()},
  };
}

}  // namespace aneroid::rules
