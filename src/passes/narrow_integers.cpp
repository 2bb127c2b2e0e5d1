// The Neural Engine has no int32, so each count or index that follows a layer would interrupt it.
// fp16 holds whole numbers up to 2048 exactly, and a gather takes uint16.
#include <algorithm>
#include <array>
#include <map>

#include "analysis/flow.h"
#include "ane/support.h"
#include "passes/building.h"
#include "passes/passes.h"
#include "rewrite/rewriter.h"

namespace aneroid::passes {
namespace {

constexpr double kLargestWhole = 2048;
constexpr int64_t kMostRows = 1 << 16;

struct Bounds {
  double low = 0;
  double high = 0;

  bool fit() const { return low >= -kLargestWhole && high <= kLargestWhole; }
};

/// An int32 value in fp16.
struct HalfTwin {
  Var value;
  Bounds bounds;
};

bool is_comparison(const Op& op) {
  return is_one_of(op, {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"});
}

class Narrowing {
 public:
  Narrowing(const Function& function, const Target& target)
      : graph_(function), flow_(graph_), target_(target) {}

  Replacement replace(Builder& builder, const Op& op) {
    if (op.is_constant() || op.outputs.empty() || !builder[op.outputs[0]].type().is_static()) {
      return std::nullopt;
    }
    const bool is_late = flow_.follows_layer(op.outputs[0]);
    if (is_one_of(op, {"topk", "reduce_argmax", "reduce_argmin"})) {
      return is_late ? ranked(builder, op) : std::nullopt;
    }
    if (is_int32(op.outputs[0])) {
      follow(builder, op);
      return std::nullopt;
    }
    if (!is_late) {
      return std::nullopt;
    }
    if (is_one_of(op, {"gather", "gather_along_axis"})) {
      return gathered(builder, op);
    }
    if (is_one_of(op, {"logical_and", "logical_or", "logical_xor"})) {
      return logical(builder, op);
    }
    if (is_comparison(op)) {
      return compared(builder, op);
    }
    const std::optional<HalfTwin> x =
        op.type == "cast" ? twin_of(operand(builder, op, "x")) : std::nullopt;
    return x ? Replacement(Vars{cast(x->value, builder[op.outputs[0]].dtype())}) : std::nullopt;
  }

 private:
  bool is_int32(ValueId id) const { return graph_.function[id].type.dtype == DType::I32; }
  bool has_narrow_indices() const { return graph_.function.opset() >= Opset::Ios17; }

  std::optional<HalfTwin> twin_of(Var x) const {
    if (const auto found = twins_.find(x.id()); found != twins_.end()) {
      return found->second;
    }
    const std::optional<Tensor> known = x.dtype() == DType::I32 ? x.constant() : std::nullopt;
    if (!known || !known->has_data() || known->count() == 0) {
      return std::nullopt;
    }
    const auto [low, high] = std::ranges::minmax(known->to_reals());
    return Bounds{low, high}.fit() ? std::optional(HalfTwin{cast(x, DType::F16), {low, high}})
                                   : std::nullopt;
  }

  /// The arguments of `op` with twins for its data, and the bounds of those; none if one has none.
  std::vector<Given> twin_arguments(Builder& builder, const Op& op,
                                    std::vector<Bounds>& bounds) const {
    constexpr std::array<std::string_view, 5> kData = {"x", "y", "a", "b", "values"};
    std::vector<Given> arguments = arguments_of(builder, op);
    for (Given& argument : arguments) {
      if (std::ranges::count(kData, argument.name) == 0) {
        continue;
      }
      for (Var& value : argument.values) {
        const std::optional<HalfTwin> twin = twin_of(value);
        if (!twin) {
          return {};
        }
        value = twin->value;
        bounds.push_back(twin->bounds);
      }
    }
    return arguments;
  }

  double terms_of(const Op& sum) const {
    return graph_.elements(*sum.input("x")) / graph_.elements(sum.outputs[0]);
  }

  Bounds bounds_after(const Op& op, const std::vector<Bounds>& given) const {
    const Bounds a = given.at(0);
    const Bounds b = given.back();
    if (op.type == "add") {
      return {a.low + b.low, a.high + b.high};
    }
    if (op.type == "sub") {
      const bool is_swapped = op.inputs[0].name == "y";
      return is_swapped ? Bounds{b.low - a.high, b.high - a.low}
                        : Bounds{a.low - b.high, a.high - b.low};
    }
    if (op.type == "mul") {
      const auto [low, high] =
          std::ranges::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    if (op.type == "reduce_sum") {
      return {a.low * terms_of(op), a.high * terms_of(op)};
    }
    return {std::ranges::min(given, {}, &Bounds::low).low,
            std::ranges::max(given, {}, &Bounds::high).high};
  }

  /// Gives the int32 result of `op` a twin, if its values are known to fit.
  void follow(Builder& builder, const Op& op) {
    if (op.type == "cast" && operand(builder, op, "x").dtype() == DType::Bool) {
      twins_.emplace(op.outputs[0], HalfTwin{cast(operand(builder, op, "x"), DType::F16), {0, 1}});
      return;
    }
    const bool is_known = has_trait(op, kReshapes | kSlices | kRearranges | kJoins) ||
                          is_one_of(op, {"add", "sub", "mul", "minimum", "maximum", "select",
                                         "reduce_sum", "reduce_min", "reduce_max"});
    std::vector<Bounds> given;
    const std::vector<Given> arguments = is_known && op.outputs.size() == 1
                                             ? twin_arguments(builder, op, given)
                                             : std::vector<Given>();
    if (arguments.empty()) {
      return;
    }
    if (const Bounds bounds = bounds_after(op, given); bounds.fit()) {
      twins_.emplace(op.outputs[0], HalfTwin{builder.op(op.type, arguments), bounds});
    }
  }

  Replacement ranked(Builder& builder, const Op& op) {
    const Var x = operand(builder, op, "x");
    const auto last =
        static_cast<double>(x.shape().at(axis_in(graph_.integer(op, "axis", -1), x.rank())) - 1);
    if (!has_narrow_indices() || x.dtype() != DType::F16 || !x.type().is_static() ||
        !is_int32(op.outputs.back()) || last > kLargestWhole) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments,
                 {op.type == "topk" ? "output_indices_dtype" : "output_dtype", "uint16"});
    Vars results = builder.results(op.type, arguments);
    twins_.emplace(op.outputs.back(), HalfTwin{cast(results.back(), DType::F16), {0, last}});
    results.back() = cast(results.back(), DType::I32);
    return results;
  }

  Replacement gathered(Builder& builder, const Op& op) const {
    const Var x = operand(builder, op, "x");
    const Var indices = operand(builder, op, "indices");
    if (!has_narrow_indices() || indices.dtype() != DType::I32 || indices.constant() ||
        x.dtype() != DType::F16 || !x.type().is_static() ||
        x.shape().at(axis_in(graph_.integer(op, "axis", 0), x.rank())) > kMostRows) {
      return std::nullopt;
    }
    const std::optional<HalfTwin> twin = twin_of(indices);
    // Indices that follow no layer are cast on the CPU before the first.
    if (!twin && flow_.follows_layer(indices.id())) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {"indices", cast(twin ? twin->value : indices, DType::U16)});
    return builder.results(op.type, arguments);
  }

  Replacement compared(Builder& builder, const Op& op) const {
    if (!is_int32(*op.input("x"))) {
      return std::nullopt;
    }
    std::vector<Bounds> given;
    const std::vector<Given> arguments = twin_arguments(builder, op, given);
    return arguments.empty() ? compared_count(builder, op) : builder.results(op.type, arguments);
  }

  /// A count that is too large for fp16, but is only compared with none or all. The least and the
  /// largest of its flags add up to 0 for none, 1 for some and 2 for all.
  Replacement compared_count(Builder& builder, const Op& op) const {
    const Op* sum = graph_.uses.producer(*op.input("x"), "reduce_sum");
    const std::optional<double> bound = known_number(operand(builder, op, "y"));
    const std::optional<HalfTwin> flags =
        sum != nullptr ? twin_of(operand(builder, *sum, "x")) : std::nullopt;
    if (!flags || flags->bounds.low < 0 || flags->bounds.high > 1 ||
        (bound != 0 && bound != terms_of(*sum))) {
      return std::nullopt;
    }
    std::vector<Given> arguments = arguments_of(builder, *sum);
    set_argument(arguments, {"x", flags->value});
    const Var share = builder.op("reduce_min", arguments) + builder.op("reduce_max", arguments);
    const Dims result = dims(graph_.result_shape(op));
    return Vars{reshape(binary(op.type, share, bound == 0 ? 0 : 2), result)};
  }

  Replacement logical(Builder& builder, const Op& op) const {
    if (support_of(graph_, op, target_).runs == true) {
      return std::nullopt;
    }
    const Var count =
        cast(operand(builder, op, "x"), DType::F16) + cast(operand(builder, op, "y"), DType::F16);
    return Vars{op.type == "logical_or" ? greater(count, 0)
                                        : equal(count, op.type == "logical_and" ? 2 : 1)};
  }

  Graph graph_;
  Flow flow_;
  const Target& target_;
  std::map<ValueId, HalfTwin> twins_;
};

}  // namespace

int narrow_integers(Function& function, const Target& target) {
  Narrowing narrowing(function, target);
  return rewrite(function,
                 [&](Builder& builder, const Op& op) { return narrowing.replace(builder, op); });
}

}  // namespace aneroid::passes
