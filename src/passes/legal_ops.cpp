#include "passes/legal_ops.h"

#include <algorithm>
#include <cmath>

#include "analysis/graph.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "support/error.h"

namespace aneroid::passes {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

Tensor as_int32(const Tensor& tensor) {
  const Ints values = tensor.to_ints();
  for (const int64_t value : values) {
    require(value >= INT32_MIN && value <= INT32_MAX,
            "the integer {} does not fit in int32, which is Core ML's widest", value);
  }
  return Tensor::from_ints(DType::I32, tensor.shape(), values);
}

/// The parameters of `op` that hold its data as booleans, though it takes none.
bool refuses_booleans(const Op& op, std::string_view parameter) {
  const bool holds_data = parameter == "x" || parameter == "y" || parameter == "update";
  return holds_data && !op.type.starts_with("logical_") &&
         !has_trait(op, kCasts | kReshapes | kSlices) &&
         !is_one_of(op, {"shape", "transpose", "reverse"});
}

DType legal_dtype(DType dtype, DType real, Opset opset) {
  if (is_float(dtype)) {
    return real;
  }
  const bool stays_narrow = bits_of(dtype) == 8 && opset >= Opset::Ios17;
  return is_integer(dtype) && !stays_narrow ? DType::I32 : dtype;
}

Var emit_cast(const std::vector<Given>& arguments, DType real) {
  const Var x = arguments.at(0).values.at(0);
  const DType wanted =
      dtype_named(arguments.at(1).values.at(0).constant().value().strings()[0]).value();
  if (is_integer(wanted)) {
    return narrowed(x, DType::I32);
  }
  return cast(x, is_float(wanted) && wanted != DType::F16 ? real : wanted);
}

Vars emit_decoder(Builder& builder, const Op& op, std::vector<Given> arguments, DType real) {
  for (Given& argument : arguments) {
    const Var value =
        argument.constant ? builder.constant(*argument.constant) : argument.values.at(0);
    argument = {argument.name, is_float(value.dtype()) ? cast(value, real) : value};
  }
  return builder.results(op.type, arguments);
}

}  // namespace

Var narrowed(Var value, DType dtype) {
  const std::optional<Tensor> known = value.constant();
  if (known && dtype == DType::I32 && is_integer(known->dtype()) && bits_of(known->dtype()) >= 32) {
    return value.builder().constant(as_int32(*known));
  }
  // An epsilon must not vanish.
  constexpr double kLeastHalf = 0x1p-24;
  if (const std::optional<double> number = known_number(value);
      number && dtype == DType::F16 && *number != 0 && std::abs(*number) < kLeastHalf) {
    return value.builder().constant(
        Tensor::from_reals(dtype, value.shape(), {std::copysign(kLeastHalf, *number)}));
  }
  return cast(value, dtype);
}

Vars emit_legal(Builder& builder, const Op& op, std::vector<Given> arguments, DType real) {
  if (op.type == "identity") {
    return arguments.at(0).values;
  }
  if (op.type == "cast") {
    return {emit_cast(arguments, real)};
  }
  if (op.is_constant()) {
    return emit_decoder(builder, op, std::move(arguments), real);
  }
  bool had_booleans = false;
  for (Given& argument : arguments) {
    for (Var& value : argument.values) {
      const bool is_refused = value.dtype() == DType::Bool && refuses_booleans(op, argument.name);
      had_booleans = had_booleans || is_refused;
      value = op.type == "shape"
                  ? value
                  : narrowed(value, is_refused ? real
                                               : legal_dtype(value.dtype(), real,
                                                             builder.function().opset()));
    }
  }
  Vars results = builder.results(op.type, arguments);
  results[0] = had_booleans ? cast(results[0], DType::Bool) : results[0];
  return results;
}

}  // namespace aneroid::passes
