#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "ops/verifier.h"
#include "support/error.h"
#include "support/text.h"

// A short notation for one op with its arguments: "add x=fp32[2](1,5) y=0.5".

namespace aneroid {

inline std::vector<double> numbers_in(std::string_view list) {
  std::vector<double> numbers;
  for (const std::string_view word : split(list, ',')) {
    numbers.push_back(std::stod(std::string(word)));
  }
  return numbers;
}

/// 'text', true, 3, 0.5, [1,2], or dtype[shape](values). Without values, a tensor counts from 1.
inline Tensor tensor_from(std::string_view text) {
  if (text[0] == '\'') {
    return string_scalar(text.substr(1, text.size() - 2));
  }
  if (text == "true" || text == "false") {
    return bool_scalar(text == "true");
  }
  const size_t open = text.find('[');
  if (open == std::string_view::npos) {
    return real_scalar(contains(text, ".") ? DType::F32 : DType::I32, numbers_in(text)[0]);
  }
  const size_t close = text.find(']');
  const std::vector<double> inside = numbers_in(text.substr(open + 1, close - open - 1));
  const Shape shape(inside.begin(), inside.end());
  if (open == 0) {
    return int_vector(shape);
  }
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 1);
  if (text.back() == ')') {
    values = numbers_in(text.substr(close + 2, text.size() - close - 3));
  }
  return Tensor::from_reals(dtype_named(text.substr(0, open)).value(), shape, values);
}

struct Call {
  /// A word such as "ios15" chooses the opset. A parameter that is repeated is variadic.
  explicit Call(std::string_view text) {
    for (const std::string_view word : split(text, ' ')) {
      if (const size_t sign = word.find('='); sign != std::string_view::npos) {
        arguments.emplace_back(word.substr(0, sign), tensor_from(word.substr(sign + 1)));
      } else {
        (word.starts_with("ios") ? opset : type) = word;
      }
    }
  }

  /// A function of this one op, whose results are yet to be declared.
  Function function() const {
    Function made{.opset_name = opset};
    Op& op = made.body.ops.emplace_back(Op{.type = type});
    for (const auto& [name, tensor] : arguments) {
      if (op.inputs.empty() || op.inputs.back().name != name) {
        op.inputs.push_back({name});
      }
      op.inputs.back().values.push_back(made.add_value({"", tensor.type(), make_literal(tensor)}));
    }
    return made;
  }

  std::vector<Tensor> evaluate() const {
    const Function made = function();
    std::vector<Tensor> tensors;
    for (const Datum& result : evaluate_constant(made, made.body.ops[0])) {
      tensors.push_back(std::get<Tensor>(result));
    }
    return tensors;
  }

  std::string type;
  std::string opset = "ios18";
  std::vector<std::pair<std::string, Tensor>> arguments;
};

/// Whether the shapes match, and the values to `tolerance` times the largest finite one expected.
inline testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                         double tolerance) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "the shape is " << to_string(actual.shape()) << ", not "
                                       << to_string(expected.shape());
  }
  const std::vector<double> got = actual.to_reals();
  const std::vector<double> wanted = expected.to_reals();
  double largest = 0;
  for (const double value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i])) &&
        !(std::abs(got[i] - wanted[i]) <= tolerance * largest)) {
      return testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", not " << wanted[i];
    }
  }
  return testing::AssertionSuccess();
}

/// The message of the Error that `work` throws; empty if it throws none.
template <typename Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace aneroid
