#include <algorithm>
#include <map>

#include "repairs/boundary.h"
#include "repairs/split_layer.h"
#include "rules/placement/extent_limit.h"

namespace aneroid::repairs {
namespace {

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
      pieces = {ids_of(split_outputs(builder, graph_, op,
                                     (layer->outputs + kWidestPiece - 1) / kWidestPiece)),
                layer->axis - builder[op.outputs[0]].rank()};
      layers_split_ += pieces.values.size() > 1 ? 1 : 0;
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

  Pieces followed(Builder& builder, const Op& op, const Pieces& input) const {
    const Type result = builder[op.outputs[0]].type();
    const bool keeps_rows =
        is_one_of(op, {"reshape", "squeeze", "expand_dims"}) && input.axis == -1 &&
        result.is_static() &&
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
  int layers_split_ = 0;
};

template <bool kMustLeave>
std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  Splitting splitting(function, *patient.target.chip);
  rewrite(function, [&](Builder& builder, const Op& op) { return splitting.replace(builder, op); });
  bool is_joined_by_host = false;
  for (const ValueId output : std::vector(function.body.outputs)) {
    is_joined_by_host |= splitting.is_split(output) && Boundary(patient).unjoin_output(output);
  }
  if (kMustLeave && !is_joined_by_host) {
    return "";
  }
  return done_to(splitting.layers_split(), is_joined_by_host
                                               ? "split wide layers into pieces that the host joins"
                                               : "split wide layers into pieces");
}

bool suits(const Model& model, const Finding& finding) {
  bool names_layer = false;
  for_each_op(function_at(model, finding.site).body, [&](const Op& op) {
    names_layer = names_layer || (is_one_of(op, {"linear", "conv", "matmul"}) &&
                                  std::ranges::binary_search(finding.ops, op.index));
  });
  return names_layer;
}

}  // namespace

// With no long axis left, the graph is also safe from the reported failure to compile.
Repair split_wide_outputs() {
  return {.rule = "extent-limit", .apply = apply<true>, .moves_boundary = true, .suits = suits};
}

// Here the pieces are joined inside, on the CPU.
Repair split_wide_layers() {
  return {.rule = "extent-limit",
          .purpose = Repair::Purpose::Speed,
          .apply = apply<false>,
          .moves_boundary = true,
          .suits = suits};
}

}  // namespace aneroid::repairs
