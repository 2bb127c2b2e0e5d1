// Safe equivalents of single ops that are reported to crash or to go wrong.
#include "repairs/catalogue.h"

namespace aneroid::repairs {
namespace {

Replacement batch_norm_at_rank_four(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var x = operand(builder, op, "x");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", flatten(x, 2, 3)});
  return Vars{reshape(builder.op(op.type, arguments), sizes(x))};
}

Replacement numeric_tile(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var numbers = builder.op("tile", {{"x", cast(operand(builder, op, "x"), DType::F16)},
                                          {"reps", operand(builder, op, "reps")}});
  builder.refine(numbers, builder[op.outputs.at(0)].shape());
  return Vars{cast(numbers, DType::Bool)};
}

Replacement conv_of_padded(Builder& builder, const Graph& graph, const Op& op) {
  const Ints amounts = graph.integers(op, "pad");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", pad(pad(operand(builder, op, "x"), 2, amounts.at(0), amounts.at(1)),
                                    3, amounts.at(2), amounts.at(3))});
  set_argument(arguments, {"pad_type", "valid"});
  set_argument(arguments, {"pad", Ints(4, 0)});
  return builder.results(op.type, arguments);
}

Replacement integer_matmul(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var x = operand(builder, op, "x");
  const Var weight = cast(operand(builder, op, "weight"), x.dtype());
  const Var rows = builder.op(
      "matmul",
      {{"x", with_rank(x, 2)}, {"y", weight}, {"transpose_x", false}, {"transpose_y", true}});
  const Var product = x.rank() == 1 ? squeeze(rows, 0) : rows;
  return Vars{op.input("bias") ? product + cast(operand(builder, op, "bias"), x.dtype()) : product};
}

Replacement padded_axis_by_axis(Builder& builder, const Graph& graph, const Op& op) {
  const Ints amounts = graph.integers(op, "pad");
  Var x = operand(builder, op, "x");
  require(!amounts.empty(), "the amounts of padding are not constant");
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    x = pad_with_copies(x, x.rank() - static_cast<int>((amounts.size() - i) / 2), amounts[i],
                        amounts[i + 1], graph.text(op, "mode"));
  }
  return Vars{x};
}

Replacement power_of_two(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var exponent = with_rank(operand(builder, op, "y"), builder[op.outputs.at(0)].rank());
  if (is_float(exponent.dtype())) {
    return Vars{unary("exp2", exponent)};
  }
  // Every power of two that int32 holds is exact in fp32. The quarter allows for exp2's last bit.
  return Vars{cast(unary("exp2", cast(exponent, DType::F32)) + 0.25, exponent.dtype())};
}

Replacement conv_then_stride(Builder& builder, const Graph& graph, const Op& op) {
  if (graph.text(op, "pad_type").starts_with("same")) {
    return std::nullopt;  // That padding depends on the stride.
  }
  const Ints strides = graph.integers(op, "strides");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"strides", Ints(strides.size(), 1)});
  Var y = builder.op(op.type, arguments);
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
    y = slice(y, axis + 2, 0, INT64_MAX, strides[axis]);
  }
  return Vars{y};
}

}  // namespace

Repair flatten_batch_norm() {
  return {.rule = "batch-norm-rank", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(batch_norm_at_rank_four), "normalised at rank 4");
          }};
}

Repair tile_as_numbers() {
  return {.rule = "bool-tile", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(numeric_tile), "tiled booleans as numbers");
          }};
}

Repair pad_before_conv() {
  return {.rule = "conv-corner", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(conv_of_padded), "padded before the convolution");
          }};
}

Repair linear_as_matmul() {
  return {.rule = "integer-linear", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(integer_matmul), "multiplied integers with matmul");
          }};
}

Repair pad_by_copies() {
  return {.rule = "pad-mode", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(padded_axis_by_axis),
                           "padded outer axes by concatenation");
          }};
}

Repair pow_as_exp2() {
  return {.rule = "pow-base-two", .grade = RepairGrade::Rounding, .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(power_of_two), "used exp2 for powers of two");
          }};
}

Repair stride_after_conv() {
  return {.rule = "strided-dilated-conv", .apply = [](const Patient& p) {
            return done_to(p.rewrite_named(conv_then_stride),
                           "took the stride after the dilated convolution");
          }};
}

}  // namespace aneroid::repairs
