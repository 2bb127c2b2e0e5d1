#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "support/error.h"

namespace aneroid::lower {

using namespace expr;  // NOLINT(google-build-using-namespace): lowerings are written in these.

/// What lowerings compute in: fp32 for every float, int64 for every integer, and bool.
DType computing_dtype(DType dtype);

/// One argument of a PyTorch op.
struct Arg {
  enum class Kind : uint8_t { None, Tensor, Scalar, Text, List };

  Kind kind = Kind::None;
  /// As PyTorch sees it, whatever the dtype of `value`. A scalar's is bool, int64 or fp64.
  DType dtype = DType::F32;
  /// A tensor, or a scalar that a run computes.
  std::optional<Var> value;
  /// A known scalar, both ways.
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Arg> items;

  static Arg of_tensor(Var value, DType dtype) { return {Kind::Tensor, dtype, value}; }
  /// Known if `value` is a constant.
  static Arg of_scalar(Var value);
  static Arg of_int(int64_t value) {
    return {Kind::Scalar, DType::I64, {}, value, static_cast<double>(value)};
  }
  static Arg of_bool(bool value) {
    return {Kind::Scalar, DType::Bool, {}, value ? 1 : 0, value ? 1.0 : 0.0};
  }
  static Arg of_real(double value);
  static Arg of_text(std::string text) { return {.kind = Kind::Text, .text = std::move(text)}; }
  static Arg of_list(std::vector<Arg> items) {
    return {.kind = Kind::List, .items = std::move(items)};
  }

  Dim dim() const;
};

/// A call of a PyTorch op, as a lowering reads it. An argument that is None counts as left out.
/// Accessors throw an Error that names the parameter if it is absent or of the wrong kind.
class AtenCall {
 public:
  explicit AtenCall(Builder& builder) : builder_(&builder) {}

  /// In the order of the op's parameters.
  std::vector<std::pair<std::string, Arg>> arguments;
  /// As PyTorch gives them, a list's members one by one. Sizes, or the rank, may be unknown.
  std::vector<Type> results;
  /// Leaves tensors in the dtype that they are stored in, for an op that only moves data.
  bool keeps_width = false;
  /// Whether it was spelled as `add_` is.
  bool is_in_place = false;
  /// Whether a conversion to bfloat16 is there for its rounding. In a model whose weights or inputs
  /// are bfloat16, it only returns to the working dtype, for which a finer one stands here.
  bool rounds_to_bfloat16 = false;

  Builder& builder() const { return *builder_; }
  bool has(std::string_view name) const;
  const Arg& arg(std::string_view name) const;
  /// The first argument, whatever it is called.
  const std::string& first() const;

  /// The dtype to compute the first result in.
  DType dtype() const;
  /// A tensor or a scalar as it is stored, in its own computing dtype, in `dtype`, and in
  /// `dtype()`.
  Var stored(std::string_view name) const { return stored(arg(name)); }
  Var tensor(std::string_view name) const { return tensor(arg(name)); }
  Var operand(std::string_view name, DType dtype) const { return operand(arg(name), dtype); }
  Var value(std::string_view name) const { return operand(name, dtype()); }
  Var value(std::string_view name, double fallback) const {
    return has(name) ? value(name) : number(fallback);
  }
  std::optional<Var> optional_value(std::string_view name) const {
    return has(name) ? std::optional(value(name)) : std::nullopt;
  }
  Var stored(const Arg& given) const;
  Var tensor(const Arg& given) const;
  Var operand(const Arg& given, DType dtype) const;
  /// The first argument in its own computing dtype, and in `dtype()`.
  Var self() const { return tensor(first()); }
  Var x() const { return value(first()); }
  /// The members of a list, in `dtype()`.
  Vars values(std::string_view name) const;
  Var number(double value) const { return builder_->number(dtype(), value); }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  std::string text(std::string_view name, const char* fallback = nullptr) const;
  Dim dim(std::string_view name, int64_t fallback) const {
    return has(name) ? arg(name).dim() : fallback;
  }
  /// A list, or one number as a list.
  Dims dim_list(std::string_view name) const;
  Ints integers(std::string_view name) const;
  /// `count` numbers of at least `least`, from as many or from one; `fallback` if there are none.
  Ints per_axis(std::string_view name, int count, int64_t least, const Ints& fallback) const;

  /// An axis of the first argument, counted from the front.
  int axis(std::string_view name, std::optional<int64_t> fallback = {}) const;
  /// Its sorted axes; all of them if none are given.
  Ints axes(std::string_view name) const;

  /// The computing dtype in which PyTorch compares these two.
  DType common_dtype(std::string_view a, std::string_view b) const;

 private:
  Builder* builder_;
};

}  // namespace aneroid::lower
