#include "ops/defaults.h"

#include <sstream>

#include "ops/registry.h"
#include "support/text.h"

namespace aneroid {
namespace {

template <typename Number>
Number number_in(std::string_view text) {
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  Number number{};
  stream >> number;
  return number;
}

/// The value that `text` spells, for an op whose `x` is of this type.
Tensor default_value(std::string_view text, const Type& x) {
  const std::string_view inner = text.substr(1, text.size() - 2);
  if (text == "true" || text == "false") {
    return bool_scalar(text == "true");
  }
  if (text.starts_with('\'')) {
    return string_scalar(inner);
  }
  if (text.starts_with('[')) {
    std::vector<int64_t> values;
    for (int axis = 2; axis < x.rank(); ++axis) {
      for (const std::string_view item : split(inner, ',')) {
        values.push_back(number_in<int64_t>(item));
      }
    }
    return int_vector(values);
  }
  return contains(text, ".")
             ? real_scalar(is_float(x.dtype) ? x.dtype : DType::F32, number_in<double>(text))
             : int_scalar(number_in<int64_t>(text));
}

}  // namespace

std::vector<std::pair<std::string_view, Tensor>> left_out_defaults(const Function& function,
                                                                   const Op& op) {
  std::vector<std::pair<std::string_view, Tensor>> defaults;
  const OpDef* def = find_op(op.type);
  if (def == nullptr) {
    return defaults;
  }
  const std::optional<ValueId> x = op.input("x");
  for (const Parameter& parameter : parameters_of(*def)) {
    if (!parameter.fallback.empty() && parameter.since <= function.opset() &&
        !op.input(parameter.name) && find_attribute(op.attributes, parameter.name) == nullptr) {
      defaults.emplace_back(parameter.name,
                            default_value(parameter.fallback, x ? function[*x].type : Type()));
    }
  }
  return defaults;
}

}  // namespace aneroid
