#include <algorithm>
#include <regex>

#include "analysis/graph.h"
#include "passes/passes.h"
#include "rewrite/arithmetic.h"
#include "rewrite/compressed.h"
#include "rewrite/quantization.h"
#include "rewrite/rewriter.h"
#include "support/error.h"

namespace aneroid::passes {
namespace {

/// Below this many elements, scales and decoding cost more than they save.
constexpr int64_t kWorthCompressing = 2048;

bool takes_as_weight(const Op& user, ValueId id, const WeightScheme& scheme) {
  if (user.type == "gather") {
    return scheme.includes_tables && user.input("x") == id;
  }
  return is_one_of(user, {"linear", "conv"}) && user.input("weight") == id;
}

/// The dtype and the group size for rows of this length. Where the groups do not divide a row, it
/// gets smaller ones that do, or failing that more bits, so that it loses no more than was asked.
std::pair<DType, int64_t> fitted(const WeightScheme& scheme, int64_t row) {
  if (scheme.group == 0 || row < scheme.group) {
    return {scheme.dtype, 0};
  }
  for (int64_t group = scheme.group; 4 * group >= scheme.group; --group) {
    if (row % group == 0) {
      return {scheme.dtype, group};
    }
  }
  return {DType::I8, 0};
}

Var compressed(Builder& builder, const Tensor& weight, const WeightScheme& scheme) {
  std::optional<Var> value;
  if (is_signed_integer(scheme.dtype)) {
    const auto [dtype, group] = fitted(scheme, weight.shape()[1]);
    const QuantizedWeight even = quantize_evenly(weight, dtype, group);
    value = expr::scaled_weight(builder, even.codes, even.scales.as(DType::F32), std::nullopt);
  } else {
    const QuantizedWeight palette = quantize_to_palette(weight, scheme.dtype);
    value = expr::palette_weight(builder, palette.codes, palette.scales.as(DType::F32));
  }
  return value.value();
}

}  // namespace

WeightScheme weight_scheme_named(const std::string& name) {
  std::smatch parts;
  require(std::regex_match(
              name, parts,
              std::regex(R"((?:(int[48])(?:-g([1-9]\d{0,4}))?|palette([123468]))(\+tables)?)")),
          "`{}` is not a way to store weights; choose int8, int4, int4-g32 (or another group "
          "size), or palette4 (or 1, 2, 3, 6 or 8 bits), and add +tables to include embeddings",
          name);
  const DType dtype = parts[1].matched ? dtype_named(parts[1].str()).value()
                                       : expr::index_dtype(std::stoi(parts[3])).value();
  return {dtype, parts[2].matched ? std::stoi(parts[2]) : 0, parts[4].matched};
}

int quantize_weights(Function& function, const WeightScheme& scheme) {
  const bool is_basic = scheme.dtype == DType::I8 && scheme.group == 0;
  require(function.opset() >= (is_basic ? Opset::Ios16 : Opset::Ios18),
          "these weights need iOS {} or later", is_basic ? 16 : 18);
  std::unordered_map<ValueId, ValueId> made;
  // The layers are changed, not the constants: a table that is also a layer's weight stays exact
  // where it is looked up.
  rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const std::string_view parameter = op.type == "gather" ? "x" : "weight";
    const std::optional<ValueId> id = op.input(parameter);
    const std::optional<Tensor> weight =
        id && takes_as_weight(op, *id, scheme) ? builder[*id].constant() : std::nullopt;
    if (!weight || !is_float(weight->dtype()) || weight->rank() < 2 ||
        weight->count() < kWorthCompressing) {
      return std::nullopt;
    }
    if (!made.contains(*id)) {
      made[*id] = with_context(function[*id].name,
                               [&] { return compressed(builder, *weight, scheme).id(); });
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    set_argument(arguments, {parameter, expr::cast(builder[made[*id]], weight->dtype())});
    return builder.results(op.type, arguments);
  });
  return static_cast<int>(made.size());
}

}  // namespace aneroid::passes
