#include "lower/aten_call.h"

#include <algorithm>
#include <cmath>

namespace aneroid::lower {

DType computing_dtype(DType dtype) {
  if (dtype == DType::Bool) {
    return dtype;
  }
  return is_float(dtype) ? DType::F32 : DType::I64;
}

Arg Arg::of_real(double value) {
  return {Kind::Scalar,
          DType::F64,
          {},
          Tensor::from_reals(DType::F64, {}, {value}).to_ints()[0],
          value};
}

Arg Arg::of_scalar(Var value) {
  const DType dtype = is_float(value.dtype()) ? DType::F64 : computing_dtype(value.dtype());
  if (const std::optional<Tensor> known = value.constant(); known && known->count() == 1) {
    return {Kind::Scalar, dtype, {}, known->to_ints()[0], known->to_reals()[0]};
  }
  return {Kind::Scalar, dtype, value};
}

Dim Arg::dim() const {
  require(kind == Kind::Scalar || kind == Kind::Tensor, "expected a number");
  return value ? Dim(*value) : Dim(integer);
}

bool AtenCall::has(std::string_view name) const {
  return std::ranges::any_of(arguments, [&](const auto& given) {
    return given.first == name && given.second.kind != Arg::Kind::None;
  });
}

const Arg& AtenCall::arg(std::string_view name) const {
  require(has(name), "`{}` is missing", name);
  return std::ranges::find_if(arguments, [&](const auto& given) { return given.first == name; })
      ->second;
}

const std::string& AtenCall::first() const {
  require(!arguments.empty(), "it has no arguments");
  return arguments[0].first;
}

DType AtenCall::dtype() const {
  require(!results.empty(), "it has no result");
  return keeps_width ? results[0].dtype : computing_dtype(results[0].dtype);
}

Var AtenCall::stored(const Arg& given) const {
  require(given.kind == Arg::Kind::Tensor || given.kind == Arg::Kind::Scalar,
          "expected a tensor or a number");
  if (given.value) {
    return *given.value;
  }
  return given.dtype == DType::I64 ? builder_->integer(given.integer)
                                   : builder_->number(given.dtype, given.real);
}

Var AtenCall::tensor(const Arg& given) const {
  return keeps_width ? stored(given) : operand(given, computing_dtype(given.dtype));
}

Var AtenCall::operand(const Arg& given, DType dtype) const {
  return cast(stored(given), dtype);
}

Vars AtenCall::values(std::string_view name) const {
  Vars members;
  for (const Arg& item : arg(name).items) {
    members.push_back(operand(item, dtype()));
  }
  require(!members.empty(), "`{}` must list tensors", name);
  return members;
}

int64_t AtenCall::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return !has(name) && fallback ? *fallback
                                : with_context(name, [&] { return arg(name).dim().known(); });
}

double AtenCall::real(std::string_view name, std::optional<double> fallback) const {
  if (!has(name) && fallback) {
    return *fallback;
  }
  const Arg& given = arg(name);
  const std::optional<double> known = given.value ? known_number(*given.value) : given.real;
  require(known && (given.value || given.kind == Arg::Kind::Scalar),
          "`{}` must be a constant number", name);
  return *known;
}

std::string AtenCall::text(std::string_view name, const char* fallback) const {
  if (!has(name) && fallback != nullptr) {
    return fallback;
  }
  require(arg(name).kind == Arg::Kind::Text, "`{}` must be a string", name);
  return arg(name).text;
}

Dims AtenCall::dim_list(std::string_view name) const {
  const Arg& given = arg(name);
  if (given.kind != Arg::Kind::List) {
    return {given.dim()};
  }
  Dims members;
  for (const Arg& item : given.items) {
    members.push_back(item.dim());
  }
  return members;
}

Ints AtenCall::integers(std::string_view name) const {
  Ints members;
  for (const Dim& member : has(name) ? dim_list(name) : Dims()) {
    members.push_back(with_context(name, [&] { return member.known(); }));
  }
  return members;
}

Ints AtenCall::per_axis(std::string_view name, int count, int64_t least,
                        const Ints& fallback) const {
  Ints given = integers(name);
  given = given.empty() ? fallback : given;
  given = given.size() == 1 ? Ints(count, given[0]) : given;
  require(std::ssize(given) == count, "`{}` must have {} values", name, count);
  for (const int64_t value : given) {
    require(value >= least && value <= INT32_MAX, "`{}` cannot be {}", name, value);
  }
  return given;
}

int AtenCall::axis(std::string_view name, std::optional<int64_t> fallback) const {
  return axis_in(integer(name, fallback), stored(first()).rank());
}

Ints AtenCall::axes(std::string_view name) const {
  const int rank = stored(first()).rank();
  Ints given = integers(name);
  std::ranges::transform(given, given.begin(), [&](int64_t axis) { return axis_in(axis, rank); });
  std::ranges::sort(given);
  return given.empty() || rank == 0 ? iota(0, rank) : given;
}

DType AtenCall::common_dtype(std::string_view a, std::string_view b) const {
  const DType first = arg(a).dtype;
  const DType second = arg(b).dtype;
  if (is_float(first) || is_float(second)) {
    return DType::F32;
  }
  return first == DType::Bool && second == DType::Bool ? DType::Bool : DType::I64;
}

}  // namespace aneroid::lower
