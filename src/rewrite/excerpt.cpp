#include "rewrite/excerpt.h"

#include <algorithm>
#include <set>

#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"

namespace aneroid {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

bool can_pass(const Type& type) {
  return type.is_tensor() && type.ranked && type.dtype != DType::String;
}

/// The values that the ops read but do not make, and those that they make but do not read.
std::pair<std::set<ValueId>, std::set<ValueId>> loose_ends(const Function& function,
                                                           const std::vector<size_t>& kept) {
  const UseDef uses(function);
  std::set<ValueId> outer(function.inputs.begin(), function.inputs.end());
  for (const Op& op : function.body.ops) {
    outer.insert(op.outputs.begin(), op.outputs.end());
  }
  std::set<ValueId> made;
  std::set<ValueId> needed;
  std::set<ValueId> unread;
  for (const size_t index : kept) {
    const Op& op = function.body.ops[index];
    for_each_operand(op, [&](ValueId id) {
      unread.erase(id);
      if (outer.contains(id) && !made.contains(id) && !uses.is_constant(id)) {
        needed.insert(id);
      }
    });
    made.insert(op.outputs.begin(), op.outputs.end());
    unread.insert(op.outputs.begin(), op.outputs.end());
  }
  return {needed, unread};
}

void add_input(Builder& builder, ValueId id, const Shape& shape,
               std::unordered_map<ValueId, ValueId>& received) {
  Function& piece = builder.function();
  const Value value = piece[id];
  const Type type =
      value.type.is_tensor() ? passed_type(piece, {value.type.dtype, shape}) : value.type;
  if (type == value.type) {
    piece.inputs.push_back(id);
  } else {
    received[id] =
        reshape(cast(builder.input(value.name + "_in", type), value.type.dtype), dims(shape)).id();
  }
  (type.is_tensor() ? piece.signature.inputs : piece.signature.states)
      .push_back(describe(piece[piece.inputs.back()].name, type));
}

}  // namespace

Type passed_type(const Function& function, const Type& type) {
  const DType half = function.opset() >= Opset::Ios16 ? DType::F16 : DType::F32;
  const DType real = type.dtype == DType::F32 ? DType::F32 : half;
  return {is_integer(type.dtype) ? DType::I32 : real, type.shape.empty() ? Shape{1} : type.shape};
}

std::optional<Function> excerpt(const Function& function, const std::vector<size_t>& kept,
                                const std::function<Shape(ValueId)>& shape_of) {
  const auto [needed, unread] = loose_ends(function, kept);
  const auto is_takeable = [&](ValueId id) {
    return can_pass(function[id].type) || function[id].type.kind == Type::Kind::State;
  };
  if (!std::ranges::all_of(needed, is_takeable) ||
      std::ranges::none_of(unread, [&](ValueId id) { return can_pass(function[id].type); })) {
    return std::nullopt;
  }
  Function piece{.name = "main", .opset_name = function.opset_name, .values = function.values};
  Builder builder(piece);
  std::unordered_map<ValueId, ValueId> received;
  for (const ValueId id : needed) {
    add_input(builder, id, shape_of(id), received);
  }
  piece.body.ops = builder.take_ops();
  for (size_t i = 0; i < function.body.ops.size(); ++i) {
    if (function.body.ops[i].is_constant() || std::ranges::binary_search(kept, i)) {
      piece.body.ops.push_back(function.body.ops[i]);
    }
  }
  substitute(piece.body, received);
  for (const ValueId id : unread) {
    if (const Var value = builder[id]; can_pass(value.type())) {
      const Var output = with_rank(cast(value, passed_type(piece, value.type()).dtype), 1);
      piece.body.outputs.push_back(output.id());
      piece.signature.outputs.push_back(describe(piece[output.id()].name, output.type()));
    }
  }
  std::ranges::move(builder.take_ops(), std::back_inserter(piece.body.ops));
  remove_dead_ops(piece);
  number_ops(piece);
  return piece;
}

}  // namespace aneroid
