#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lower/aten_call.h"

namespace aneroid::lower {

/// An op's results. A lowering may leave out trailing ones, such as a norm's saved statistics;
/// reading one of those is then an error.
struct Lowered {
  // NOLINTBEGIN(google-explicit-constructor): a lowering returns one value or several.
  Lowered(Var value) : values{value} {}
  Lowered(Vars values) : values(std::move(values)) {}
  // NOLINTEND(google-explicit-constructor)

  Vars values;
};

/// How an op's results relate to its first argument.
enum class Aliasing : uint8_t {
  Computes,
  /// Each element is a copy of an argument's.
  Moves,
  /// They share its memory.
  Views,
  /// They share its memory if its strides allow: `reshape`.
  ViewsIfAble,
  /// The result is the argument itself if that already has its dtype and strides: `to`.
  ViewsIfSame,
  /// Each result shares the memory of its own member of the list `tensors`, if there is one.
  ViewsListed,
};

/// Everything that Aneroid knows of one PyTorch op, with all of its overloads.
struct AtenOp {
  /// Separated by spaces. One without a namespace is ATen's.
  std::string_view names;
  /// In PyTorch's order. Lists for overloads are separated by "|"; ExecuTorch, which passes
  /// arguments by position, tells them apart by their length.
  std::string_view parameters;
  std::function<Lowered(const AtenCall&)> lower;
  Aliasing aliasing = Aliasing::Computes;
  /// For a view: its first argument once the result numbered `index` has become `updated`. If null,
  /// the elements are scattered back one by one.
  Var (*write_back)(const AtenCall& call, size_t index, Var updated) = nullptr;
  /// Whether this call gives views, where only some do.
  bool (*is_view)(const AtenCall& call) = nullptr;
};

/// An op as a program names it.
struct AtenTarget {
  /// Null if Aneroid cannot lower it.
  const AtenOp* op = nullptr;
  /// Whether the result replaces the first argument, as with `add_`.
  bool is_in_place = false;
  /// Whether it is the copying form of a view, as `view_copy` is.
  bool is_copy = false;
};

/// `x` as an integer of `dtype` would hold it. Overflow of 32 bits and more is not modelled.
Var wrapped(Var x, DType dtype);

/// Finds an op by its name without the overload: "aten::add_", "torchao::dequantize_affine".
AtenTarget find_aten_op(std::string_view name);

/// Whether the lowering heeds `parameter`, or has no need to.
bool takes(const AtenOp& op, std::string_view parameter);

/// The name of every op, with its namespace, sorted.
std::vector<std::string> aten_op_names();

/// The names of the parameters of the overload that takes `count`. Throws an Error if none does.
std::vector<std::string_view> parameters_for(const AtenOp& op, size_t count);

/// Lowers `call`, and brings the results to the dtypes and the known sizes that it declares. Throws
/// an Error for an argument that the lowering would ignore, and for a result of the wrong shape.
Vars lower_call(const AtenOp& op, const AtenCall& call);

}  // namespace aneroid::lower
